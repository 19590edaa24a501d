"""Magnified panels in rows, at the width of a notebook."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.images import Pixels
from dronedet_core.plots.bar import INK, PAPER, ColourBar, font, shortened, title_bar, under
from dronedet_core.plots.lens import Layout
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.painter import NO_BOXES, Painter, View
from dronedet_core.widgets.panels import WIDEST

LABELLED = Mark("labelled", "#FFFFFF")
_GAP, _ROW, _LINE = 6, 28, 19  # pixels between panels, down a heading and down a caption

Captioned = tuple[Painter | Image.Image, str]


def panel_side(count: int) -> int:
    return (WIDEST - _GAP * (count - 1)) // count


def around(pixels: Pixels, boxes: np.ndarray, panels: int, margin: float = 12) -> Layout:
    """One of so many square `panels`, which holds the boxes if the image's shape allows."""
    whole, boxes = np.array(pixels.shape[1::-1]), np.reshape(boxes, (-1, 4))
    hull = np.append(boxes[:, :2].min(0), boxes[:, 2:].max(0))
    seen = np.minimum(whole, round(max(hull[2:] - hull[:2]) + 2 * margin))
    low = (centres(hull) - seen / 2).round().astype(int).clip(0, whole - seen)
    width, height = (seen * panel_side(panels) / seen.max()).round().astype(int).tolist()
    return Layout(tuple(np.append(low, low + seen).tolist()), (width, height), width, (0, 0))


def close_up(pixels: Pixels, box: np.ndarray, columns: int, reach: float = 0) -> Painter:
    """`reach` pixels around `box`, by default twice its length, sized for a row of `columns`."""
    length = max(box[2:] - box[:2])
    margin = ((reach or max(24, 2 * length)) - length) / 2
    return Painter(pixels, layout=around(pixels, box, columns, margin))


def view(pixels: Pixels, region: tuple[int, int, int, int], columns: int) -> Painter:
    width = panel_side(columns)
    height = max(1, round(width * (region[3] - region[1]) / (region[2] - region[0])))
    return Painter(pixels, layout=Layout(region, (width, height), width, (0, 0)))


def in_a_row(
    panels: Iterable[tuple[str, Image.Image]] | Mapping[str, Image.Image],
    title: str,
    simulated: bool = False,
    marks: Iterable[Mark] = (),
    scale: ColourBar | None = None,
) -> Image.Image:
    """Each picture over its caption, and all under one title and legend."""
    named = list(panels.items() if isinstance(panels, Mapping) else panels)
    row = [(picture, caption) for caption, picture in named]
    return sheet({"": row}, title, simulated, marks, scale)


def sheet(
    rows: Mapping[str, Sequence[Captioned]],
    title: str,
    simulated: bool = False,
    marks: Iterable[Mark] = (),
    scale: ColourBar | None = None,
) -> Image.Image:
    """Rows of pictures over their captions. Each row stands under its key, unless that is empty."""
    picture = title_bar(WIDEST, title, simulated, dict.fromkeys(marks, NO_BOXES), scale, _ROW + 4)
    for heading, row in rows.items():
        if heading:
            picture = under(picture, title_bar(WIDEST, heading, row=_ROW))
        if row:
            picture = under(picture, _strip(row))
    return picture


def page_sized(view: View | Image.Image, width: int = 760) -> Image.Image:
    """One of the explorer's pictures, reduced, with a view's words beneath."""
    picture = view.picture if isinstance(view, View) else view
    size = width, round(picture.height * width / picture.width)
    picture = picture.resize(size, Image.Resampling.LANCZOS)
    if isinstance(view, View):
        return under(picture, title_bar(width, view.words, row=_ROW))
    return picture


def _strip(row: Sequence[Captioned]) -> Image.Image:
    pictures = [each.picture if isinstance(each, Painter) else each for each, _ in row]
    width, height = (max(sides) for sides in zip(*(each.size for each in pictures), strict=True))
    width = max(width, panel_side(max(3, len(row))))  # room for the words under narrow pictures
    lines, letters = max(len(words.splitlines()) for _, words in row), font(14)
    strip = Image.new("RGB", (WIDEST, height + lines * _LINE + _GAP), PAPER)
    for place, (picture, (_, words)) in enumerate(zip(pictures, row, strict=True)):
        left = place * (width + _GAP)
        strip.paste(picture, (left, 0))
        for number, line in enumerate(words.splitlines()):
            corner = left + _GAP, height + 3 + number * _LINE
            ImageDraw.Draw(strip).text(corner, shortened(line, letters, width - _GAP), INK, letters)
    return strip
