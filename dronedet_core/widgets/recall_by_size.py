"""A study's recall of small, middling and large objects, for the lessons on fine feature maps."""

from collections.abc import Sequence
from statistics import fmean

from PIL import Image

from dronedet_core.analysis.module_measures import SIDES
from dronedet_core.analysis.study_results import StudyResults
from dronedet_core.plots.ablations import OURS
from dronedet_core.plots.charts import chart


def draw_recall_by_size(results: StudyResults, rows: Sequence[str]) -> Image.Image:
    with chart(600, 85 + 22 * len(rows)) as drawn:
        drawn.figure.set_layout_engine("constrained")
        panels = drawn.figure.subplots(1, len(SIDES), sharex=True, sharey=True)
        for axes, size in zip(panels, SIDES, strict=True):
            for place, row in enumerate(rows):
                if points := results.points(row, f"recall_{size}"):
                    axes.plot(points, [place] * len(points), "o-", color=OURS, ms=4, linewidth=1)
                    axes.plot(fmean(points), place, "|", color="white", markersize=13)
            axes.set_title(f"{size.replace('_', ' ').capitalize()} px")
            axes.set_yticks(range(len(rows)), rows)
            axes.set_ylim(len(rows) - 0.5, -0.5)
            axes.grid()
        drawn.figure.supxlabel("Objects found, %: a dot for each seed, a bar at the mean", size=9)
        return drawn.finish(f"Recall by size on {results.data}", results.simulated)
