"""Finished studies: our rows beside a paper's, a module's own measures, and how runs converged."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from dronedet_core.analysis.module_measures import BUDGETS
from dronedet_core.analysis.published import Published
from dronedet_core.analysis.study_results import StudyResults
from dronedet_core.plots.charts import chart

OURS, PAPERS = "#56B4E9", "#E69F00"
_LINES = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#D55E00", "#BBBBBB")
_LEAST_SPAN = 5  # points; a tighter axis would make chance look like a trend
_MARKERS = "os^Dv<>PX"


def draw_beside_paper(
    results: StudyResults, paper: Published, rows: Sequence[str] = ()
) -> Image.Image:
    """Each side has its own scale: the two share neither data nor size."""
    names = list(rows or results.rows)
    with chart(640, 70 + 24 * len(names)) as drawn:
        drawn.figure.set_layout_engine("constrained")
        ours, theirs = drawn.figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
        for place, name in enumerate(names):
            points = results.points(name, results.measure)
            ours.plot(points, [place] * len(points), "o-", color=OURS, markersize=4, linewidth=1)
            ours.plot(fmean(points), place, "|", color="white", markersize=13)
            if name in paper.rows:
                theirs.plot(paper.rows[name], place, "s", color=PAPERS, markersize=5)
        ours.set_yticks(range(len(names)), names)
        ours.set_ylim(len(names) - 0.5, -0.5)
        middle, half = fmean(ours.get_xlim()), max(np.ptp(ours.get_xlim()), _LEAST_SPAN) / 2
        ours.set_xlim(middle - half, middle + half)
        ours.set_xlabel(f"Ours: {results.measure}, a dot a seed")
        theirs.set_xlabel(f"The paper: {paper.measure}")
        if not paper.rows.keys() & set(names):
            theirs.set(xticks=[], xlabel="The paper prints no figures for these rows")
        for axes in (ours, theirs):
            axes.grid(axis="y")
        return drawn.finish(f"{paper.title}; ours on {results.data}", results.simulated)


def draw_convergence(results: StudyResults, rows: Sequence[str] = ()) -> Image.Image:
    with chart(640, 260) as drawn:
        axes = drawn.figure.subplots()
        for place, name in enumerate(rows or results.rows):
            curves = [dict(run.curve) for run in results.rows[name]]
            steps = sorted(set.intersection(*map(set, curves)))
            seeds = 100 * np.array([[curve[step] for step in steps] for curve in curves])
            _band(axes, steps, seeds, name, place)
        _label(axes, "Step", "AP on a sample of frames")
        return drawn.finish(f"Convergence on {results.data}", results.simulated)


def draw_token_budgets(results: StudyResults, rows: Sequence[str] = ()) -> Image.Image:
    with chart(640, 260) as drawn:
        axes = drawn.figure.subplots()
        for place, name in enumerate(rows or results.rows):
            seeds = np.array([results.points(name, f"token_at_{n}") for n in BUDGETS]).T
            _band(axes, BUDGETS, seeds, name, place)
        axes.set_xscale("log")
        axes.set_xticks(BUDGETS, [f"{budget}%" for budget in BUDGETS])
        axes.minorticks_off()
        axes.invert_xaxis()
        _label(axes, "Tokens that the encoder may keep", "Objects that keep one, %")
        return drawn.finish(f"A shrinking token budget on {results.data}", results.simulated)


def _band(axes: Axes, x: Sequence[int], seeds: np.ndarray, name: str, place: int) -> None:
    """The mean of `seeds` (seeds, x), over their range."""
    colour, marker = _LINES[place % len(_LINES)], _MARKERS[place % len(_MARKERS)]
    axes.fill_between(x, seeds.min(0), seeds.max(0), color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, seeds.mean(0), marker=marker, color=colour, markersize=4, label=name)


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=f"{x} (bands span the seeds)", ylabel=y)
    axes.grid()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    axes.figure.set_layout_engine("constrained")  # type: ignore[union-attr]
