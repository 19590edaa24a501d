"""Bars and grids of numbers. Pillow draws them, quickly enough to follow a slider."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from dronedet_core.plots.bar import INK, PAPER, ColourBar, font, shortened
from dronedet_core.plots.charts import DENSITY
from dronedet_core.plots.side_by_side import SIDE_COLOURS

FAINT, TRACK = "#9CA3AF", "#1F2937"
Size = tuple[int, int]  # in a page's pixels


@dataclass(frozen=True)
class Bar:
    share: float | None  # of the longest bar that there is room for; None draws none
    words: str


@dataclass(frozen=True)
class BarRow:
    name: str
    note: str
    bars: Sequence[Bar]  # A's and B's


class Sheet:
    """A picture to write on. Positions are in a page's pixels."""

    def __init__(self, width: int, height: int) -> None:
        self.picture = Image.new("RGB", (round(width * DENSITY), round(height * DENSITY)), PAPER)
        self._draw = ImageDraw.Draw(self.picture)

    def fill(self, left: float, top: float, width: float, height: float, colour: str) -> None:
        corners = np.array([left, top, left + width, top + height]) * DENSITY
        self._draw.rectangle(corners.round().tolist(), colour)

    def write(
        self,
        at: tuple[float, float],
        words: str,
        room: float,
        colour: str = INK,
        anchor: str = "lm",
        size: int = 12,
        suffix: str = "",
    ) -> None:
        """`words` are shortened to fit the `room`, and `suffix` never is."""
        letters = font(round(size * DENSITY))
        words = shortened(words, letters, round(room * DENSITY), suffix)
        self._draw.text((at[0] * DENSITY, at[1] * DENSITY), words, colour, letters, anchor=anchor)


def draw_bars(rows: Sequence[BarRow], size: Size) -> Image.Image:
    """A pair of bars for each row. The picture grows taller than `size` if they need it."""
    width, step = size[0], min(max((size[1] - 8) // max(len(rows), 1), 34), 56)
    sheet = Sheet(width, max(size[1], step * len(rows) + 8))
    words = (bar.words for row in rows for bar in row.bars if bar.share is not None)
    after = max(map(font(12).getlength, words), default=0) + 18
    left, thick = round(width * 0.33), min((step - 8) // 2, 18)
    length = width - left - after
    for number, row in enumerate(rows):
        middle = 4 + step * (number + 0.5)
        sheet.write((8, middle - 7 * bool(row.note)), row.name, left - 26)
        sheet.write((8, middle + 8), row.note, left - 26, FAINT, size=10)
        tops = (middle - thick - 1, middle + 1)
        for (letter, colour), bar, top in zip(SIDE_COLOURS.items(), row.bars, tops, strict=True):
            y = top + thick / 2
            sheet.write((left - 5, y), letter, 12, colour, "rm", size=10)
            if bar.share is None:
                sheet.write((left + 2, y), bar.words, width - left - 8, FAINT, size=11)
                continue
            sheet.fill(left, top, length, thick - 1, TRACK)
            if bar.share:
                sheet.fill(left, top, length * bar.share, thick - 1, colour)
            sheet.write((left + length + 6, y), bar.words, after)
    return sheet.picture


def draw_grid(
    counts: np.ndarray, rows: Sequence[str], columns: Sequence[str], corner: str, size: Size
) -> Image.Image:
    """Each cell is shaded by its share of its row. A negative count leaves its cell empty."""
    left, top = 120, 30
    width, height = min((size[0] - left - 8) / len(columns), 160), (size[1] - top - 8) / len(rows)
    height, sheet = min(height, 90), Sheet(*size)
    shares = counts.clip(0) / counts.clip(0).sum(1, keepdims=True).clip(1)
    shades = ColourBar("", colours="cividis").of(shares)
    sheet.write((left - 8, top / 2), corner, left - 12, FAINT, "rm", size=10)
    for column, name in enumerate(columns):
        sheet.write((left + width * (column + 0.5), top / 2), name, width - 4, INK, "mm", size=11)
    for row, name in enumerate(rows):
        sheet.write((left - 8, top + height * (row + 0.5)), name, left - 12, anchor="rm")
    for row, column in np.argwhere(counts >= 0).tolist():
        x, y, count = left + width * column, top + height * row, counts[row, column]
        shade = f"#{shades[row, column].tobytes().hex()}" if count else TRACK
        sheet.fill(x + 1, y + 1, width - 3, height - 3, shade)
        if count:
            ink = "#000000" if shares[row, column] > 0.55 else INK
            sheet.write((x + width / 2, y + height / 2), f"{count:,}", width, ink, "mm", size=13)
    return sheet.picture
