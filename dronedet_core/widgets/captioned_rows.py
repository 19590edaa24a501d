"""Rows of magnified squares under one bar, each with a few words beneath it."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.images import Pixels
from dronedet_core.plots.bar import INK, PAPER, ColourBar, font, shortened, title_bar, under
from dronedet_core.plots.lens import Layout
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.painter import NO_BOXES, Painter
from dronedet_core.widgets.panels import WIDEST

LABELLED = Mark("labelled", "#FFFFFF")
_GAP, _LINE = 8, 19  # pixels between squares, and down a line of words

Captioned = tuple[Painter, str]


def close_up(pixels: Pixels, box: np.ndarray, columns: int, reach: float = 0) -> Painter:
    """`reach` pixels around `box`, by default twice its length, sized for a row of `columns`."""
    whole = np.array(pixels.shape[1::-1])
    seen = min(*whole, round(reach or max(24, 2 * max(box[2:] - box[:2]))))
    low = (centres(box) - seen / 2).round().astype(int).clip(0, whole - seen)
    return view(pixels, (*low.tolist(), *(low + seen).tolist()), columns)


def view(pixels: Pixels, region: tuple[int, int, int, int], columns: int) -> Painter:
    width = (WIDEST - _GAP) // columns - _GAP
    height = max(1, round(width * (region[3] - region[1]) / (region[2] - region[0])))
    return Painter(pixels, layout=Layout(region, (width, height), width, (0, 0)))


def sheet(
    rows: Mapping[str, Sequence[Captioned]],
    title: str,
    simulated: bool = False,
    marks: Sequence[Mark] = (),
    scale: ColourBar | None = None,
) -> Image.Image:
    """Each row stands under its key, unless that is empty."""
    picture = title_bar(WIDEST, title, simulated, dict.fromkeys(marks, NO_BOXES), scale)
    for heading, row in rows.items():
        if heading:
            picture = under(picture, title_bar(WIDEST, heading, row=28))
        if row:
            picture = under(picture, _strip(row))
    return picture


def _strip(row: Sequence[Captioned]) -> Image.Image:
    (width, height), letters = row[0][0].picture.size, font(13)
    lines = max(len(words.splitlines()) for _, words in row)
    strip = Image.new("RGB", (WIDEST, height + lines * _LINE + _GAP), PAPER)
    for place, (painter, words) in enumerate(row):
        left = _GAP + place * (width + _GAP)
        strip.paste(painter.picture, (left, 0))
        for number, line in enumerate(words.splitlines()):
            corner = left, height + 3 + number * _LINE
            ImageDraw.Draw(strip).text(corner, shortened(line, letters, width), INK, letters)
    return strip
