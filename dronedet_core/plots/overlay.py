"""An image with boxes on it. Words and the legend go in a bar above, where they hide no target."""

from functools import lru_cache
from math import ceil, floor
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dronedet_core.data.images import Pixels
from dronedet_core.plots.marks import Box, Marked, draw_mark

_WIDTH = 1400  # twice half a laptop's screen, so that lines stay sharp on dense displays
_LEAST_WIDTH, _LONGEST_SIDE = 1200, 2800
_BAR, _INK = "#111827", "#F3F4F6"


def draw_boxes(pixels: Pixels, marked: Marked, title: str, simulated: bool = False) -> Image.Image:
    """The image, enlarged by repeating pixels, with each box drawn clear of what it holds."""
    image = _fitted(pixels)
    # Lines and letters grow with the canvas, so they look the same once it is fitted to a page.
    width = max(image.width, image.height, _LEAST_WIDTH)
    line = round(width / 500)
    bar = round(width / 28)

    canvas = Image.new("RGB", (width, bar + image.height), _BAR)
    left = (width - image.width) // 2
    canvas.paste(image, (left, bar))
    draw = ImageDraw.Draw(canvas)
    size = np.array(pixels.shape[1::-1] * 2)
    factors, origin = np.array(image.size * 2) / size, np.array((left, bar) * 2)
    placed = [
        (mark, _around(box, gap=line // 2))
        for mark, boxes in marked.items()
        for box in boxes.clip(0, size) * factors + origin
    ]
    # A dark rim keeps a pale line visible on hot ground. All rims come first, to hide no line.
    for mark, box in placed:
        draw_mark(draw, mark, box, line, rim=True)
    for mark, box in placed:
        draw_mark(draw, mark, box, line)
    _draw_bar(draw, (width, bar), line, marked, title, simulated)
    return canvas


def _fitted(pixels: Pixels) -> Image.Image:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if max(image.size) > _LONGEST_SIDE:
        return image.reduce(ceil(max(image.size) / _LONGEST_SIDE))
    times = max(1, round(_WIDTH / max(image.width, image.height * 4 / 3)))
    return image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST)


def _around(xyxy: np.ndarray, gap: int) -> Box:
    left, top, right, bottom = xyxy
    return floor(left) - gap, floor(top) - gap, ceil(right) + gap - 1, ceil(bottom) + gap - 1


def _draw_bar(
    draw: ImageDraw.ImageDraw,
    size: tuple[int, int],
    line: int,
    marked: Marked,
    title: str,
    simulated: bool,
) -> None:
    width, height = size
    font, middle, space = _font(height // 2), height // 2, height // 3
    draw.rectangle((0, 0, width, height - 1), _BAR)
    x = width - space
    for mark in reversed(marked):
        draw.text((x, middle), mark.name, _INK, font, anchor="rm")
        x -= round(font.getlength(mark.name)) + 2 * space
        draw_mark(draw, mark, (x, middle - space // 2, x + space, middle + space // 2), line)
        x -= 3 * space // 2
    # The title gives way, so that a long name never pushes out the word "simulated".
    suffix = " · simulated" if simulated else ""
    title = " ".join(title.split())[:200]
    while len(title) > 1 and font.getlength(title + suffix) > x - space:
        title = title[:-2] + "…"
    draw.text((space, middle), title + suffix, _INK, font, anchor="lm")


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
