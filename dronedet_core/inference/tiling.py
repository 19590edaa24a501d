"""Cut a large image into tiles, in which objects have the size that the model learned them at."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from torch import Tensor

from dronedet_core.data.images import Pixels
from dronedet_core.inference.preprocessing import BACKBONE_STRIDE, Preprocessing

# In the pixels of the model's input.
OVERLAP = 128  # also AIFI's window, so a size-free model meets the same cells as in a whole image
LARGEST_TILE = 1024  # of a size-free model; beyond it, relating queries costs more than overlaps do
# How many times longer than a training frame an image may be, and still be shrunk to fit.
SHRINK_LIMIT, SHRINK_LIMIT_IF_UNKNOWN = 1.5, 2.0
FORCED_SHARE = 0.625  # of each side, for the tiles of an image that needs none

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Tile:
    """What one forward pass sees. Boxes are xyxy, in the original's pixels."""

    region: tuple[int, int, int, int]
    core: tuple[float, float, float, float]  # the part that no other tile sees better
    resized: Size  # the region's size in the input
    padded: Size  # the input's least size

    @property
    def origin(self) -> np.ndarray:
        return np.array(self.region[:2], np.float32)

    @property
    def factors(self) -> np.ndarray:
        """Original pixels for each input pixel, in x and y."""
        return (np.subtract(self.region[2:], self.region[:2]) / self.resized).astype(np.float32)

    def owns(self, points: np.ndarray) -> np.ndarray:  # (..., 2) -> (...)
        return np.asarray(((self.core[:2] <= points) & (points < self.core[2:])).all(-1))

    def input(self, pixels: Pixels, preprocessing: Preprocessing) -> Tensor:
        left, top, right, bottom = self.region
        return preprocessing.prepare(pixels[top:bottom, left:right], self.resized, self.padded)


@dataclass(frozen=True)
class Tiling:
    """The passes over one image. An image that is read whole is one tile."""

    grid: tuple[Tile, ...]  # row by row; the cores share out the plane, with no gap or overlap
    overview: Tile | None  # the whole image, shrunk, for objects too large for a tile
    factors: tuple[float, float]  # the grid's, before regions were rounded to whole pixels
    overlap: tuple[float, float] = (0, 0)  # the least between neighbours, in original pixels

    @property
    def tiles(self) -> tuple[Tile, ...]:
        return (*self.grid, self.overview) if self.overview else self.grid

    @property
    def image_size(self) -> Size:
        return self.grid[-1].region[2:]


def plan_tiles(size: Size, preprocessing: Preprocessing, tile: bool | None = None) -> Tiling:
    """With `tile` None, an image is tiled if it is large for this model."""
    resized = preprocessing.resized(*size)
    whole = Tile((0, 0, *size), (-math.inf, -math.inf, math.inf, math.inf), resized, resized)
    factors = (size[0] / resized[0], size[1] / resized[1])
    large = _is_large(size, preprocessing)
    if tile is False or not (tile or large):
        return Tiling((whole,), None, factors)

    if preprocessing.size is None:
        cuts = [
            _even_cuts(length, LARGEST_TILE if large else min(LARGEST_TILE, length * FORCED_SHARE))
            for length in resized
        ]
        least = (1, 1)
    else:
        frame = _frame(preprocessing)
        if not large:
            frame = (math.ceil(size[0] * FORCED_SHARE), math.ceil(size[1] * FORCED_SHARE))
        least = preprocessing.resized(*frame)
        factors = (frame[0] / least[0], frame[1] / least[1])
        cuts = [_fixed_cuts(side) for side in least]

    columns, rows = (cuts[axis].spans(size[axis], factors[axis]) for axis in (0, 1))
    grid = tuple(
        Tile((x[0], y[0], x[1], y[1]), (x[2], y[2], x[3], y[3]), (x[4], y[4]), least)
        for y, x in product(rows, columns)
    )
    if len(grid) == 1:
        return plan_tiles(size, preprocessing, tile=False)
    overlap = (cuts[0].overlap * factors[0], cuts[1].overlap * factors[1])
    # Shrinking an image shows a size-free model nothing that it has learned.
    return Tiling(grid, whole if preprocessing.size else None, factors, overlap)


def _is_large(size: Size, preprocessing: Preprocessing) -> bool:
    if preprocessing.size is None:
        return math.prod(preprocessing.resized(*size)) > LARGEST_TILE**2
    limit = SHRINK_LIMIT if preprocessing.frame_size else SHRINK_LIMIT_IF_UNKNOWN
    # Sorted, so that a camera held upright is the same camera.
    return bool((np.sort(size) > limit * np.sort(_frame(preprocessing))).any())


def _frame(preprocessing: Preprocessing) -> Size:
    """The frames that a fixed-size model learned from, or else those that need no resizing."""
    assert preprocessing.size
    return preprocessing.frame_size or (preprocessing.size, preprocessing.size)


@dataclass(frozen=True)
class _Cuts:
    """Tiles along one axis, in the input's pixels."""

    side: int
    step: int
    grain: int  # every tile starts at a multiple of this

    @property
    def overlap(self) -> int:
        return self.side - self.step

    def spans(self, length: int, factor: float) -> list[tuple[int, int, float, float, int]]:
        """Each tile's start, end, core start and core end in the original, and its input length."""
        last = _round_up(max(0, round(length / factor) - self.side), self.grain)
        starts = [*range(0, last, self.step), last]
        lows = [min(round(start * factor), length - 1) for start in starts]
        highs = [*(round((start + self.side) * factor) for start in starts[:-1]), length]
        highs = [min(max(high, low + 1), length) for low, high in zip(lows, highs, strict=True)]
        seams = [(low + high) / 2 for low, high in zip(lows[1:], highs, strict=False)]
        inputs = [max(1, min(self.side, round(length / factor) - start)) for start in starts]
        cores = pairwise([-math.inf, *seams, math.inf])
        return [
            (low, high, *core, seen)
            for low, high, core, seen in zip(lows, highs, cores, inputs, strict=True)
        ]


def _even_cuts(length: int, largest: float) -> _Cuts:
    """As few tiles as will do, each no larger than it has to be."""
    grain = OVERLAP if length > 2 * OVERLAP else BACKBONE_STRIDE
    longest_step = max(grain, _round_up(largest, grain) - grain)
    count = max(1, math.ceil((length - grain) / longest_step))
    step = max(grain, _round_up((length - grain) / count, grain))
    return _Cuts(step + grain, step, step)


def _fixed_cuts(side: int) -> _Cuts:
    step = (side - min(OVERLAP, side // 4)) // BACKBONE_STRIDE * BACKBONE_STRIDE
    return _Cuts(side, step, BACKBONE_STRIDE) if step else _Cuts(side, max(1, side * 3 // 4), 1)


def _round_up(value: float, grain: int) -> int:
    return math.ceil(value / grain) * grain
