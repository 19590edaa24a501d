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
    "neither": replace(MISSED, name="neither"),
    "only A": Mark("only A", SIDE_COLOURS["A"]),
    "only B": Mark("only B", SIDE_COLOURS["B"]),
    "both": replace(FOUND, name="both"),
}


def side_marks(comparison: Comparison, side: Side) -> Marked:
    """Found, false and missed; without labels, the classes."""
    if matches := comparison.matches(side):
        return mark_matches(side.found, comparison.subject.frame.objects, matches)
    return mark_classes(side.found) if len(side.found.classes) > 1 else {DETECTED: side.found.boxes}


def draw_side(comparison: Comparison, side: Side, lens: Lens = WHOLE) -> Image.Image:
    subject, marked = comparison.subject, side_marks(comparison, side)
    return draw_boxes(subject.pixels, marked, side.title, subject.dataset.simulated, lens)


def disagreements_first(comparison: Comparison) -> list[Paired]:
    order = ["only A", "only B", "neither", "both"]
    return sorted(comparison.paired(), key=lambda each: order.index(each.outcome))


def draw_paired(
    comparison: Comparison, paired: Paired, side: int, colours: Colours = "grey"
) -> Image.Image:
    box = np.array(paired.box)
    return draw_crop(
        comparison.subject.pixels, box, {OUTCOME_MARKS[paired.outcome]: box[None]}, side, colours
    )
