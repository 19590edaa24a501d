"""An image to draw on, and the commonest drawing: boxes."""

from dataclasses import replace
from math import ceil, floor

import numpy as np
from PIL import Image, ImageDraw

from dronedet_core.data.images import Pixels
from dronedet_core.inference.detections import Detections
from dronedet_core.plots.bar import PAPER, ColourBar, title_bar, under
from dronedet_core.plots.lens import WHOLE, Layout, Lens, Point, coloured
from dronedet_core.plots.marks import Box, Marked, draw_mark, mark_classes

_UNSHRUNK = Lens(longest_side=8192)


class Canvas:
    """The image, enlarged by repeating pixels. Positions are given in the image's own pixels."""

    def __init__(self, pixels: Pixels, lens: Lens = WHOLE, layout: Layout | None = None) -> None:
        layout = layout or Layout.of(pixels, lens)
        self.line = max(2, round(layout.width / 500))
        self._image_size = pixels.shape[1::-1]
        self.layout, (left, top, right, bottom) = layout, layout.region
        self.picture = coloured(pixels[top:bottom, left:right], layout.size, lens.colours)
        if layout.size[0] < layout.width:
            shown, self.picture = (
                self.picture,
                Image.new("RGB", (layout.width, layout.size[1]), PAPER),
            )
            self.picture.paste(shown, layout.corner)
        self.draw = ImageDraw.Draw(self.picture)
        self._marked: Marked = {}

    def boxes(self, marked: Marked) -> None:
        """Each box is drawn clear of what it holds, and each mark joins the legend."""
        self._marked |= marked
        whole = self._image_size * 2
        placed = {mark: self.layout.place(boxes.clip(0, whole)) for mark, boxes in marked.items()}
        draw_marks(self.draw, placed, self.line)

    def ring(self, spot: Point | None) -> None:
        """Four ticks that point at the spot, and leave it bare."""
        if spot is None:
            return
        centre = self.layout.place(np.array(spot))
        # Magnified, they move out to clear a drone of some 28 pixels.
        near = np.clip(14 * self.layout.factors.max(), 16 * self.line, 64 * self.line)
        for colour, width in (("#000000", self.line + 2), ("#FFFFFF", self.line)):
            for way in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
                ends = centre + near * way, centre + (near + 8 * self.line) * way
                self.draw.line([*ends[0], *ends[1]], colour, width)

    def finish(
        self, title: str, simulated: bool = False, scale: ColourBar | None = None
    ) -> Image.Image:
        """The picture under its bar. `info["layout"]` tells which spot a click on it means."""
        bar = title_bar(self.layout.width, title, simulated, self._marked, scale)
        picture = under(bar, self.picture)
        picture.info["layout"] = replace(self.layout, corner=(self.layout.corner[0], bar.height))
        return picture


def draw_detections(
    pixels: Pixels, found: Detections, title: str, simulated: bool = False, shrink: bool = True
) -> Image.Image:
    """Boxes coloured by class. Frames of one size give pictures of one size, as a video needs."""
    return draw_boxes(pixels, mark_classes(found), title, simulated, WHOLE if shrink else _UNSHRUNK)


def draw_boxes(
    pixels: Pixels, marked: Marked, title: str, simulated: bool = False, lens: Lens = WHOLE
) -> Image.Image:
    canvas = Canvas(pixels, lens)
    canvas.boxes(marked)
    canvas.ring(lens.spot)
    return canvas.finish(title, simulated)


def draw_marks(draw: ImageDraw.ImageDraw, placed: Marked, line: int) -> None:
    """`placed` is in the picture's pixels."""
    around = [(mark, _around(box, line // 2)) for mark, boxes in placed.items() for box in boxes]
    # A dark rim keeps a pale line visible on hot ground. All rims come first, to hide no line.
    for rim in (True, False):
        for mark, box in around:
            draw_mark(draw, mark, box, line, rim)


def _around(xyxy: np.ndarray, gap: int) -> Box:
    left, top, right, bottom = xyxy
    return floor(left) - gap, floor(top) - gap, ceil(right) + gap - 1, ceil(bottom) + gap - 1
