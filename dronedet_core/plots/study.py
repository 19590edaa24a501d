"""A study's rows, with a dot for each seed."""

from statistics import fmean

from matplotlib.figure import Figure

from dronedet_core.analysis.study_results import StudyResults


def plot_study(results: StudyResults) -> Figure:
    names = list(results.rows)
    figure = Figure(figsize=(10, 1.6 + 0.38 * len(names)), layout="constrained")
    figure.suptitle(results.caption, parse_math=False)
    scores, times = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for place, name in enumerate(names):
        points = results.points(name, results.measure)
        time = fmean(run.milliseconds for run in results.rows[name])
        scores.bar_label(
            scores.barh(place, fmean(points), 0.6, color="#9CD0F0"), fmt="%.1f", label_type="center"
        )
        scores.plot(points, [place] * len(points), "o", color="#003F63", markersize=4)
        times.bar_label(times.barh(place, time, 0.6, color="#BBBBBB"), fmt="%.0f", padding=3)
    scores.set_yticks(range(len(names)), names, parse_math=False)
    scores.invert_yaxis()
    scores.set_xlim(left=0)
    scores.set_xlabel(f"{results.measure}: the mean, and a dot for each seed")
    times.set_xlabel("Milliseconds a frame")
    for axes in (scores, times):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
