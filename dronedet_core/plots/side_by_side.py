"""What each side found, and a strip of crops that says which side found each object."""

from dataclasses import replace

import numpy as np
from PIL import Image

from dronedet_core.analysis.comparison import Comparison, Side
from dronedet_core.analysis.pairing import Outcome, Paired
from dronedet_core.plots.crops import draw_crop
from dronedet_core.plots.lens import WHOLE, Colours, Lens
from dronedet_core.plots.marks import (
    DETECTED,
    FOUND,
    MISSED,
    Mark,
    Marked,
    mark_classes,
    mark_matches,
)
from dronedet_core.plots.overlay import draw_boxes

SIDE_COLOURS = {"A": "#E69F00", "B": "#CC79A7"}  # wherever the two share a picture
OUTCOME_MARKS: dict[Outcome, Mark] = {
    "only A": Mark("only A", SIDE_COLOURS["A"]),
    "only B": Mark("only B", SIDE_COLOURS["B"]),
    "neither": replace(MISSED, name="neither"),
    "both": replace(FOUND, name="both"),
}


def side_marks(comparison: Comparison, side: Side) -> Marked:
    """Found, false and missed; without labels, the classes."""
    if matches := comparison.matches(side):
        return mark_matches(side.found, comparison.subject.frame.objects, matches)
    return mark_classes(side.found) if len(side.found.classes) > 1 else {DETECTED: side.found.boxes}


def draw_side(comparison: Comparison, side: Side, lens: Lens = WHOLE) -> Image.Image:
    subject, marked = comparison.subject, side_marks(comparison, side)
    title = f"{side.title} · ≥ {side.threshold:g}"
    return draw_boxes(subject.pixels, marked, title, subject.dataset.simulated, lens)


def disagreements_first(comparison: Comparison) -> list[Paired]:
    order = list(OUTCOME_MARKS)
    return sorted(comparison.paired(), key=lambda each: order.index(each.outcome))


def draw_paired(
    comparison: Comparison, paired: Paired, side: int, colours: Colours = "grey"
) -> Image.Image:
    box = np.array(paired.box)
    return draw_crop(
        comparison.subject.pixels, box, {OUTCOME_MARKS[paired.outcome]: box[None]}, side, colours
    )
