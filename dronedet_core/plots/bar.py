"""The bar above a picture: its title, legend and colour scale, where they hide no target."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dronedet_core.plots.lens import palette
from dronedet_core.plots.marks import Mark, Marked, draw_mark

PAPER, INK = "#111827", "#F3F4F6"
_MOST_LEGEND_ROWS, _MOST_LETTERS = 3, 300


@dataclass(frozen=True)
class ColourBar:
    """A scale of values, and its key in the bar."""

    name: str
    low: float = 0
    high: float = 1
    colours: str = "viridis"  # one of matplotlib's maps

    def shares(self, values: np.ndarray) -> np.ndarray:
        return ((np.asarray(values) - self.low) / ((self.high - self.low) or 1)).clip(0, 1)

    def of(self, values: np.ndarray) -> np.ndarray:
        """(...) values -> (..., 3) bytes."""
        return palette(self.colours)[(self.shares(values) * 255).round().astype(np.uint8)]


def title_bar(
    width: int,
    title: str,
    simulated: bool = False,
    marked: Marked | None = None,
    scale: ColourBar | None = None,
    row: int | None = None,
) -> Image.Image:
    """Its height depends on the marks and not on their boxes, so a video's frames all match."""
    marked, row = marked or {}, row or round(width / 28)
    legend = _legend(tuple(marked), scale, width, row)
    beside = len(legend) == 1 and legend[0].width <= 0.55 * width
    height = row if beside else row * (1 + min(len(legend), _MOST_LEGEND_ROWS))
    if len(legend) > _MOST_LEGEND_ROWS:
        legend = _legend(tuple(mark for mark in marked if len(marked[mark])), scale, width, row)
    bar = Image.new("RGB", (width, height), PAPER)
    room = width - legend[0].width if beside else width
    for number, part in enumerate(legend, 1):
        bar.paste(part, (room, 0) if beside else (0, number * row))
    letters, space = font(row // 2), row // 3
    # The title gives way, so that a long name never pushes out the word "simulated".
    title = shortened(title, letters, room - 2 * space, " · simulated" if simulated else "")
    bar.info["title"] = title
    ImageDraw.Draw(bar).text((space, row // 2), title, INK, letters, anchor="lm")
    return bar


def under(bar: Image.Image, image: Image.Image) -> Image.Image:
    """One picture of both, which saves quickly: PNG's usual effort takes longer than drawing."""
    picture = Image.new("RGB", (bar.width, bar.height + image.height), PAPER)
    picture.paste(bar)
    picture.paste(image, ((bar.width - image.width) // 2, bar.height))
    picture.info = dict(bar.info)
    picture.encoderinfo = {"compress_level": 1}
    return picture


def captioned(picture: Image.Image, words: str) -> Image.Image:
    """A line of words beneath. Nothing moves, so clicks keep their meaning."""
    longer = under(picture, title_bar(picture.width, words))
    longer.info = picture.info
    return longer


@lru_cache(maxsize=16)
def _legend(
    marks: tuple[Mark, ...], scale: ColourBar | None, width: int, row: int
) -> list[Image.Image]:
    """The legend's rows, each no wider than it has to be."""
    keys = [_mark_key(mark, row, width // 3) for mark in marks]
    rows: list[Image.Image] = []
    x = width
    for key in [*keys, _scale_key(scale, row)] if scale else keys:
        if x + key.width > width:
            rows.append(Image.new("RGB", (width, row), PAPER))
            x = 0
        rows[-1].paste(key, (x, 0))
        x += key.width
    return [*rows[:-1], rows[-1].crop((0, 0, x, row))] if rows else []


def _mark_key(mark: Mark, row: int, room: int) -> Image.Image:
    letters, middle, space, line = font(row // 2), row // 2, row // 3, max(1, row // 20)
    name, left = shortened(mark.name, letters, room), space
    key = Image.new("RGB", (left + round(letters.getlength(name)) + 3 * space, row), PAPER)
    draw = ImageDraw.Draw(key)
    draw_mark(draw, mark, (left, middle - space // 2, left + space, middle + space // 2), line)
    draw.text((left + 2 * space, middle), name, INK, letters, anchor="lm")
    return key


def _scale_key(scale: ColourBar, row: int) -> Image.Image:
    letters, middle, space = font(row // 2), row // 2, row // 3
    before, after = f" {scale.name}  {scale.low:.2g} ", f" {scale.high:.2g}  "
    ramp = Image.fromarray(
        np.tile(scale.of(np.linspace(scale.low, scale.high, 7 * space)), (space, 1, 1))
    )
    left = round(letters.getlength(before))
    key = Image.new("RGB", (left + ramp.width + round(letters.getlength(after)), row), PAPER)
    key.paste(ramp, (left, middle - space // 2))
    draw = ImageDraw.Draw(key)
    draw.text((0, middle), before, INK, letters, anchor="lm")
    draw.text((left + ramp.width, middle), after, INK, letters, anchor="lm")
    return key


def shortened(text: str, letters: ImageFont.FreeTypeFont, room: int, suffix: str = "") -> str:
    """One line. The middle gives way, since a name's end tells frames apart."""
    text = " ".join(text.encode(errors="replace").decode().split())
    shown, kept = text[:_MOST_LETTERS], min(len(text), _MOST_LETTERS)
    while kept > 1 and (length := letters.getlength(shown + suffix)) > room:
        kept = int(kept * room / length)
        tail = kept // 3
        shown = f"{text[: kept - tail]}…{text[len(text) - tail :]}"
    return shown + suffix


@lru_cache(maxsize=16)
def font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
