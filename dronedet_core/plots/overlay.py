"""An image with boxes on it. Words and the legend go in a bar above, where they hide no target."""

from functools import lru_cache
from math import ceil, floor
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dronedet_core.data.images import Pixels
from dronedet_core.inference.detections import Detections
from dronedet_core.plots.marks import Box, Mark, Marked, draw_mark, mark_classes

_WIDTH = 1400  # twice half a laptop's screen, so that lines stay sharp on dense displays
_LEAST_WIDTH, _LONGEST_SIDE, _LONGEST_UNSHRUNK = 1200, 2800, 8192
_MOST_LEGEND_ROWS, _MOST_LETTERS = 3, 300
_BAR, _INK = "#111827", "#F3F4F6"


def draw_detections(
    pixels: Pixels, found: Detections, title: str, simulated: bool = False, shrink: bool = True
) -> Image.Image:
    """Boxes coloured by class. Frames of one size give pictures of one size, as a video needs."""
    return draw_boxes(pixels, mark_classes(found), title, simulated, shrink)


def draw_boxes(
    pixels: Pixels, marked: Marked, title: str, simulated: bool = False, shrink: bool = True
) -> Image.Image:
    """The image, enlarged by repeating pixels, with each box drawn clear of what it holds.

    With `shrink`, a very large image is reduced to fit a page or a video.
    """
    image = _fitted(pixels, shrink)
    # Lines and letters grow with the canvas, so they look the same once it is fitted to a page.
    width = max(image.width, image.height, _LEAST_WIDTH)
    line = round(width / 500)
    bar = _bar(marked, title, simulated, width, line)

    canvas = Image.new("RGB", (width, bar.height + image.height), _BAR)
    left = (width - image.width) // 2
    canvas.paste(image, (left, bar.height))
    draw = ImageDraw.Draw(canvas)
    size = np.array(pixels.shape[1::-1] * 2)
    factors, origin = np.array(image.size * 2) / size, np.array((left, bar.height) * 2)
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
    canvas.paste(bar)
    return canvas


def _fitted(pixels: Pixels, shrink: bool) -> Image.Image:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if max(image.size) > (_LONGEST_SIDE if shrink else _LONGEST_UNSHRUNK):
        return image.reduce(ceil(max(image.size) / _LONGEST_SIDE))
    times = max(1, round(_WIDTH / max(image.width, image.height * 4 / 3)))
    return image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST)


def _around(xyxy: np.ndarray, gap: int) -> Box:
    left, top, right, bottom = xyxy
    return floor(left) - gap, floor(top) - gap, ceil(right) + gap - 1, ceil(bottom) + gap - 1


@lru_cache(maxsize=16)
def _legend(marks: tuple[Mark, ...], width: int, row: int, line: int) -> list[Image.Image]:
    """The legend's rows, each no wider than it has to be."""
    font, middle, space = _font(row // 2), row // 2, row // 3
    rows: list[Image.Image] = []
    x = width
    for mark in marks:
        name = _shortened(mark.name, "", font, width // 3)
        length = round(font.getlength(name)) + 7 * space // 2
        if x + length > width:
            rows.append(Image.new("RGB", (width, row), _BAR))
            x = 0
        draw, left = ImageDraw.Draw(rows[-1]), x + space // 2 + line
        draw_mark(draw, mark, (left, middle - space // 2, left + space, middle + space // 2), line)
        draw.text((left + 2 * space, middle), name, _INK, font, anchor="lm")
        x += length
    return [*rows[:-1], rows[-1].crop((0, 0, x + space // 2, row))] if rows else []


def _bar(marked: Marked, title: str, simulated: bool, width: int, line: int) -> Image.Image:
    """Its height depends on the marks and not on their boxes, so a video's frames all match."""
    row = round(width / 28)
    legend = _legend(tuple(marked), width, row, line)
    beside = len(legend) == 1 and legend[0].width <= 0.55 * width
    height = row if beside else row * (1 + min(len(legend), _MOST_LEGEND_ROWS))
    if len(legend) > _MOST_LEGEND_ROWS:
        legend = _legend(tuple(mark for mark in marked if len(marked[mark])), width, row, line)
    bar, room = (
        Image.new("RGB", (width, height), _BAR),
        width - beside * sum(r.width for r in legend),
    )
    for number, part in enumerate(legend, 1):
        bar.paste(part, (room, 0) if beside else (0, number * row))
    font, space = _font(row // 2), row // 3
    # The title gives way, so that a long name never pushes out the word "simulated".
    title = _shortened(title, " · simulated" if simulated else "", font, room - 2 * space)
    ImageDraw.Draw(bar).text((space, row // 2), title, _INK, font, anchor="lm")
    return bar


def _shortened(text: str, suffix: str, font: ImageFont.FreeTypeFont, room: int) -> str:
    """One line. The middle gives way, since a name's end tells frames apart."""
    text = " ".join(text.encode(errors="replace").decode().split())
    shown, kept = text[:_MOST_LETTERS], min(len(text), _MOST_LETTERS)
    while kept > 1 and (length := font.getlength(shown + suffix)) > room:
        kept = int(kept * room / length)
        tail = kept // 3
        shown = f"{text[: kept - tail]}…{text[len(text) - tail :]}"
    return shown + suffix


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
