"""One error, enlarged; and the box of the query behind it, stage by stage."""

import numpy as np
from PIL import Image

from dronedet_core.analysis.comparison import Subject
from dronedet_core.analysis.error_list import Error
from dronedet_core.analysis.inquiry import Answer
from dronedet_core.data.images import Pixels
from dronedet_core.plots.crops import draw_crop
from dronedet_core.plots.lens import Colours
from dronedet_core.plots.marks import DETECTED, FALSE, IGNORED, MISSED, Mark, Marked

TRUE = Mark("true", IGNORED.colour, "dashed")


def draw_error(
    subject: Subject, error: Error, side: int = 128, colours: Colours = "grey"
) -> Image.Image:
    """A false alarm is shown with the object that it is about."""
    box = np.array(error.box)
    marked = {MISSED: box[None]}
    if error.kind != "miss":
        about = [] if error.object is None else [error.object]
        marked = {TRUE: subject.frame.objects.boxes[about], FALSE: box[None]}
    return draw_crop(subject.pixels, box, marked, side, colours)


def draw_steps(
    pixels: Pixels, answer: Answer, side: int = 128, colours: Colours = "grey"
) -> list[Image.Image]:
    """The place asked about, bare; then the same place with the query's box at each stage."""
    boxes = np.array([answer.box, *(step.box for step in answer.steps)])
    around = np.append(boxes[:, :2].min(0), boxes[:, 2:].max(0))
    false = answer.outcome == "false alarm"
    target: Marked = {} if false else {MISSED if answer.outcome == "missed" else TRUE: boxes[:1]}
    stages = [target | {FALSE if false else DETECTED: box[None]} for box in boxes[1:]]
    crops = [draw_crop(pixels, around, marked, side, colours) for marked in stages]
    return [draw_crop(pixels, boxes[0], {}, side, colours), *crops]
