"""Text and reticles that a camera burns into its picture."""

from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dronedet_core.data.simulator.sprites import Sprite
from dronedet_core.data.simulator.textures import Plane, Shape, blur

_CAPTIONS = ("IR", "WHT", "CAM", "AZ", "EL", "FOV", "ZOOM x", "REC", "AUTO", "NUC", "Camera", "CH")
_CLOCKS = ("%Y-%m-%d  %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%H:%M:%S")


class Overlay:
    def __init__(self, rng: Generator, shape: Shape) -> None:
        height, width = shape
        self._size = size = int(rng.choice([12, 15, 18, 22]))
        self._ink = rng.uniform(0.85, 1) if rng.random() < 0.88 else 0.02
        self._outlined = rng.random() < 0.35
        self._marks: list[Sprite] = []
        self._clock: tuple[datetime, str] | None = None
        self._inset = inset = int(rng.integers(6, 22))
        if min(shape) < 10 * size:
            return
        if rng.random() < 0.55:
            ideographic = rng.random() < 0.35
            rows = (inset, inset + 2 * size, height - inset - size)
            for top in rng.permutation(rows)[: rng.integers(1, 4)].tolist():
                text = _caption(rng, size, ideographic)
                on_left = top == inset or rng.random() < 0.65
                self._marks.append(
                    Sprite(text, inset if on_left else width - inset - text.shape[1], top)
                )
            if rng.random() < 0.7 and width > 28 * size:
                start = datetime(2018, 1, 1) + timedelta(seconds=int(rng.integers(250_000_000)))
                self._clock = start, _CLOCKS[rng.integers(len(_CLOCKS))]
        if rng.random() < 0.08:  # telemetry that some cameras encode in the first rows
            bits = rng.random((2, width // 3)) < 0.35
            self._marks.append(Sprite(bits.repeat(3, axis=1).astype(np.float32), 0, 0))
        if rng.random() < 0.22:
            reticle = _reticle(rng)
            self._marks.append(
                Sprite(reticle, (width - len(reticle)) // 2, (height - len(reticle)) // 2)
            )

    def paint(self, heat: Plane, seconds: float, boxes: NDArray[np.float32]) -> None:
        """Burn the marks in, in place, but never over a labelled drone."""
        marks = list(self._marks)
        if self._clock:
            start, layout = self._clock
            text = _lettering((start + timedelta(seconds=seconds)).strftime(layout), self._size)
            marks.append(Sprite(text, heat.shape[1] - self._inset - text.shape[1], self._inset))
        if not marks:
            return
        uncovered = np.ones(heat.shape, dtype=bool)
        for left, top, right, bottom in boxes.astype(int).tolist():
            uncovered[max(top - 1, 0) : bottom + 2, max(left - 1, 0) : right + 2] = False
        for mark in marks:
            region, ink = mark.overlap(heat.shape)
            patch = heat[region]
            if self._outlined:
                outline = np.minimum(3 * blur(ink, 0.9), 1) * uncovered[region]
                patch += outline * (1 - self._ink - patch)
            patch += ink * uncovered[region] * (self._ink - patch)


def _caption(rng: Generator, size: int, ideographic: bool) -> Plane:
    """One or two readouts, each a name and usually a number."""
    pieces: list[Plane] = []
    for _ in range(rng.integers(1, 3)):
        if ideographic:
            pieces += [_ideograph(rng, size) for _ in range(rng.integers(2, 4))]
        else:
            pieces.append(_lettering(_CAPTIONS[rng.integers(len(_CAPTIONS))], size))
        number = f" {rng.uniform(-20, 200):.{rng.integers(3)}f}" if rng.random() < 0.7 else ""
        pieces.append(_lettering(number + "   ", size))
    return np.hstack(pieces)


def _lettering(text: str, size: int) -> Plane:
    return np.hstack([_letter(character, size) for character in text])


@lru_cache(maxsize=512)
def _letter(character: str, size: int) -> Plane:
    font = ImageFont.load_default(size)
    cell = Image.new("L", (int(font.getlength(character)) + 1, size + 4))
    ImageDraw.Draw(cell).text((0, 0), character, 255, font)
    return np.minimum(np.asarray(cell, dtype=np.float32) / 190, 1)


def _ideograph(rng: Generator, size: int) -> Plane:
    """Random strokes with the look of a Chinese character, which the built-in font lacks."""
    cell = Image.new("L", (3 * size, 3 * (size + 4)))
    pen = ImageDraw.Draw(cell)
    shift = rng.integers(4)
    for stroke in range(rng.integers(4, 8)):
        place, start, stop = (
            (0.1 + 0.27 * ((stroke // 2 + shift) % 4)),
            rng.uniform(0.05, 0.4),
            rng.uniform(0.6, 0.95),
        )
        slant = rng.uniform(-0.3, 0.3) if stroke > 4 else 0
        ends = np.array([[start, place], [stop, place + slant]])[:, :: (-1) ** stroke]
        pen.line((ends * 3 * size + [0, 6]).ravel().tolist(), 255, max(3, size // 3 - 1))
    return (np.asarray(cell.reduce(3)) / 255).astype(np.float32)


def _reticle(rng: Generator) -> Plane:
    """A cross, often open at its centre, perhaps with ticks or corner brackets."""
    reach, weight = int(rng.integers(14, 100)), int(rng.integers(1, 3))
    gap = int(reach * rng.choice([0, 0.15, 0.4]))
    quarter = np.zeros((reach + 2, reach + 2), dtype=np.float32)
    quarter[:weight, gap:reach] = 1
    if rng.random() < 0.4:
        quarter[:4, gap : reach : max(reach // 4, 6)] = 1
    if rng.random() < 0.4:
        quarter[reach - weight : reach, int(0.7 * reach) : reach] = 1
    quarter = np.maximum(quarter, quarter.T)
    return np.pad(quarter, ((reach + 1, 0), (reach + 1, 0)), mode="reflect")
