"""How a box shows its verdict or class: by colour and by shape, so that nobody depends on hue."""

from dataclasses import dataclass
from itertools import cycle, product
from typing import Literal

import numpy as np
from PIL.ImageDraw import ImageDraw

from dronedet_core.analysis.matching import Matches
from dronedet_core.data.dataset import Objects
from dronedet_core.inference.detections import Detections

Box = tuple[int, int, int, int]  # xyxy in a picture's pixels, both corners included
Shape = Literal["solid", "spiked", "dashed", "dot"]


@dataclass(frozen=True)
class Mark:
    name: str
    colour: str
    shape: Shape = "solid"


# Okabe and Ito's palette, for colour-blind readers.
FOUND = Mark("found", "#56B4E9")
FALSE = Mark("false", "#D55E00", "spiked")
MISSED = Mark("missed", "#F0E442", "dashed")
IGNORED = Mark("ignored", "#BBBBBB")
DETECTED = Mark("detected", FOUND.colour)
# The same palette, with the colours that are easiest to tell apart first. Then shapes take over.
_CLASS_COLOURS = ("#56B4E9", "#F0E442", "#D55E00", "#CC79A7", "#009E73", "#0072B2", "#E69F00")
_CLASS_SHAPES: tuple[Shape, ...] = ("solid", "dashed", "spiked")

Marked = dict[Mark, np.ndarray]  # (N, 4) xyxy in the image's pixels; later marks are drawn on top


def mark_matches(found: Detections, objects: Objects, matches: Matches) -> Marked:
    marked = {
        FOUND: found.boxes[matches.found],
        FALSE: found.boxes[matches.false],
        MISSED: objects.boxes[matches.missed],
    }
    ignored = ~matches.found & ~matches.false
    return marked | {IGNORED: found.boxes[ignored]} if ignored.any() else marked


def mark_classes(found: Detections) -> Marked:
    """A mark for every class, found or not, so that colours and legend hold still in a video."""
    styles = cycle(product(_CLASS_SHAPES, _CLASS_COLOURS))
    return {
        Mark(category.name, colour, shape): found.boxes[found.labels == label]
        for (label, category), (shape, colour) in zip(
            enumerate(found.classes), styles, strict=False
        )
    }


def draw_mark(draw: ImageDraw, mark: Mark, box: Box, line: int, rim: bool = False) -> None:
    """Draw with lines `line` pixels wide, wholly outside `box`. A rim is wider, and black."""
    colour, line = ("#000000", line + 1) if rim else (mark.colour, line)
    left, top, right, bottom = box[0] - line, box[1] - line, box[2] + line, box[3] + line
    if mark.shape == "dot":
        draw.ellipse(box, colour)
        return
    if mark.shape == "dashed":
        for start, end in _dashes(left, right, line):
            draw.rectangle((start, top, end, top + line - 1), colour)
            draw.rectangle((start, bottom - line + 1, end, bottom), colour)
        for start, end in _dashes(top, bottom, line):
            draw.rectangle((left, start, left + line - 1, end), colour)
            draw.rectangle((right - line + 1, start, right, end), colour)
        return
    draw.rectangle((left, top, right, bottom), outline=colour, width=line)
    if mark.shape == "spiked" and not rim:
        for x, dx in ((left, -3 * line), (right, 3 * line)):
            for y, dy in ((top, -3 * line), (bottom, 3 * line)):
                draw.line((x, y, x + dx, y + dy), colour, line)


def _dashes(start: int, end: int, line: int) -> list[tuple[int, int]]:
    """Dashes that begin and end a side, so that even a tiny box keeps its corners."""
    count = max(2, round((end - start) / (7 * line)))
    step = (end - start) / (count - 1 / 3)
    return [(round(start + n * step), round(start + (n + 2 / 3) * step)) for n in range(count)]
