"""How many objects two models count in each frame of a clip."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from dronedet_core.analysis.footage import Footage
from dronedet_core.plots.bar import INK, font, shortened
from dronedet_core.plots.charts import SIDE_LINES, chart
from dronedet_core.plots.lens import Layout
from dronedet_core.plots.side_by_side import SIDE_COLOURS

WIDTH, HEIGHT = 1330, 128
LEFT, SPAN = 0.04, 0.95  # where the frames lie, as shares of the width; video.css has them too


@dataclass(frozen=True)
class SideCounts:
    letter: str
    title: str
    counts: np.ndarray  # NaN where the model has not run


def draw_counts(
    footage: Footage, sides: Sequence[SideCounts], chosen: int | None = None
) -> Image.Image:
    """`info["layout"]` turns a click into a position in the clip. A tick marks the `chosen` one."""
    edges, truth = np.arange(len(footage) + 1) + 0.5, footage.true_counts
    with chart(WIDTH, HEIGHT) as drawn:
        axes = drawn.figure.add_axes((LEFT, 0.19, SPAN, 0.64))

        def steps(counts: np.ndarray, label: str, **style: object) -> None:
            points = edges.repeat(2)[1:-1], counts.repeat(2)
            axes.plot(*points, label=label, **style)  # type: ignore[arg-type]

        for side in sides:
            label = shortened(side.title, font(13), 470)
            style = {"color": SIDE_COLOURS[side.letter], "linestyle": SIDE_LINES[side.letter]}
            steps(side.counts, label, linewidth=1.4, **style)
        if truth is not None:
            steps(truth, "true count", color="#6B7280", linewidth=4, zorder=1.5)
        if chosen is not None:
            place = axes.get_xaxis_transform()
            axes.plot(chosen + 1, 0.05, "^", color=INK, transform=place, label="chosen image")
        every = [side.counts for side in sides] + ([] if truth is None else [truth])
        least, most = _range(np.concatenate(every))
        margin = 0.5 + 0.1 * (most - least)
        axes.set(xlim=edges[[0, -1]], ylim=(max(least - margin, -0.9), most + margin))
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
        drawn.figure.legend(loc="upper left", ncols=4, borderaxespad=0, bbox_to_anchor=(LEFT, 1))
        title = f"Detections in each frame of {footage.name}"
        picture = drawn.finish(title, footage.dataset.simulated)
    size, corner = (round(SPAN * picture.width), picture.height), (round(LEFT * picture.width), 0)
    picture.info["layout"] = Layout((0, 0, len(footage), 1), size, picture.width, corner)
    return picture


def _range(counts: np.ndarray) -> tuple[float, float]:
    known = counts[np.isfinite(counts)]
    return (known.min(), max(known.max(), known.min() + 1)) if len(known) else (0, 1)
