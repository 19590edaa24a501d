"""Magnified panels in a row, at the width of a notebook."""

from collections.abc import Iterable, Mapping

import numpy as np
from PIL import Image

from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.images import Pixels
from dronedet_core.plots.bar import PAPER, ColourBar, title_bar, under
from dronedet_core.plots.lens import Layout
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.painter import NO_BOXES, View
from dronedet_core.widgets.panels import WIDEST

_GAP, _ROW = 6, 28  # pixels between panels, and down a line of words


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


def in_a_row(
    panels: Iterable[tuple[str, Image.Image]] | Mapping[str, Image.Image],
    title: str,
    simulated: bool = False,
    marks: Iterable[Mark] = (),
    scale: ColourBar | None = None,
) -> Image.Image:
    """Each picture over its caption, and all under one title and legend."""
    named = list(panels.items() if isinstance(panels, Mapping) else panels)
    side, height = panel_side(len(named)), max(picture.height for _, picture in named)
    row = Image.new("RGB", (WIDEST, height + _ROW), PAPER)
    for place, (caption, picture) in enumerate(named):
        left = place * (side + _GAP)
        row.paste(picture, (left, 0))
        row.paste(title_bar(side, caption, row=_ROW), (left, height))
    legend = dict.fromkeys(marks, NO_BOXES)
    return under(title_bar(WIDEST, title, simulated, legend, scale, _ROW + 4), row)


def page_sized(view: View | Image.Image, width: int = 760) -> Image.Image:
    """One of the explorer's pictures, reduced, with a view's words beneath."""
    picture = view.picture if isinstance(view, View) else view
    size = width, round(picture.height * width / picture.width)
    picture = picture.resize(size, Image.Resampling.LANCZOS)
    if isinstance(view, View):
        return under(picture, title_bar(width, view.words, row=_ROW))
    return picture
