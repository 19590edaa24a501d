"""What a model did with one image, stage by stage, in the original image's pixels.

A tiled image gives one trace too: its maps are stitched, and its tiles' queries follow each other.
"""

from dataclasses import dataclass

import numpy as np

from dronedet_core.data.dataset import Category
from dronedet_core.data.images import Pixels
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.seams import Seams
from dronedet_core.inference.tiling import Tiling


@dataclass(frozen=True)
class CellMap:
    """One value for each cell of a feature map, which may overhang the image's right and bottom."""

    name: str  # in the papers' terms, such as "P2"
    values: np.ndarray  # (H, W)
    cell_size: tuple[float, float]  # width and height


@dataclass(frozen=True)
class Stage:
    """Every query's opinion at one point in the model. Row q is query q at every stage."""

    boxes: np.ndarray  # (Q, 4) xyxy, not clipped
    probabilities: np.ndarray  # (Q, K)
    image_size: tuple[int, int]  # width, height
    classes: tuple[Category, ...]
    seams: Seams | None = None  # of a tiled image

    def detections(self, threshold: float) -> Detections:
        """One box for each query, of its best class, clipped to the image and best first.

        Where tiles overlap, one query speaks for an object and the others are left out.
        """
        seen = np.array([[0, 0, *self.image_size]], np.float32)
        if self.seams:
            seen = self.seams.regions[self.seams.query_tiles]
        boxes = self.boxes.clip(np.tile(seen[:, :2], 2), np.tile(seen[:, 2:], 2))
        scores, labels = self.probabilities.max(1), self.probabilities.argmax(1)
        found = Detections(boxes, scores, labels, np.arange(len(boxes)), self.classes)
        found = found[np.all(boxes[:, 2:] > boxes[:, :2], axis=1)]
        found = (self.seams.merge(found) if self.seams else found).above(threshold)
        return found[np.argsort(-found.scores, kind="stable")]


@dataclass(frozen=True)
class DecoderStage:
    result: Stage
    points: np.ndarray  # (Q, heads, levels, points, 2) where each query looked, x and y
    weights: np.ndarray  # (Q, heads, levels, points), summing to 1 for each head
    memory_attention: np.ndarray | None  # (Q, slots) the share of self-attention that each got


@dataclass(frozen=True)
class DenseAttention:
    """AIFI in one tile. Its weights grow with the square of the cells, so their causes are kept."""

    queries: np.ndarray  # (H, W, heads, channels) for each cell of the coarsest map
    keys: np.ndarray  # (H, W, heads, channels)
    window: int | None  # cells attend within squares of this side, or else to all


@dataclass(frozen=True)
class TokenSamples:
    """Where tokens looked in one layer of a sparse encoder, in half precision.

    A very large image keeps these for each tile's first tokens only.
    """

    tokens: np.ndarray  # (m,) places in `FilteredTokens.points`
    offsets: np.ndarray  # (m, heads, levels, points, 2) from the token's centre, x and y
    weights: np.ndarray  # (m, heads, levels, points), summing to 1 for each head


@dataclass(frozen=True)
class FilteredTokens:
    """A sparse encoder's choice of tokens, tile by tile, and within a tile in order of priority.

    Geometry is learned on objects only: `boxes`, `foci` and `centre` mean nothing on background.
    """

    salience: list[CellMap]  # from 0 to 1, by level
    points: np.ndarray  # (n, 2) the centre of each token that was kept at all
    levels: np.ndarray  # (n,) its place in `salience`
    tiles: np.ndarray  # (n,) its place in `Trace.tiles`
    layers_survived: np.ndarray  # (n,) layer i, from 0, refined those with layers_survived > i
    samples: list[TokenSamples]  # one for each encoder layer
    boxes: np.ndarray | None  # (n, 4) xyxy: the box that each believes it lies in
    foci: np.ndarray | None  # (n, 2) with CAS: that box's focus
    centre: np.ndarray | None  # (n,) with BBS: true for a centre token, false for a boundary one


@dataclass(frozen=True)
class Trace:
    """A part that the model lacks is None or empty."""

    detections: Detections  # exactly what `predict` gives
    pixels: Pixels  # the image as it was read: upright, 8-bit and white-hot
    tiling: Tiling
    token_scores: list[CellMap]  # the best class probability of every token, by level
    query_points: np.ndarray  # (Q, 2) the centre of the token that each query came from
    query_levels: np.ndarray  # (Q,) its place in `token_scores`
    query_tiles: np.ndarray  # (Q,) its place in `tiles`
    proposals: Stage  # the queries before the decoder
    layers: list[DecoderStage]
    gates: list[CellMap]  # EDF-FAM's mean gate: 1 keeps a level's own map
    aifi: list[DenseAttention]  # one for each tile
    filtered: FilteredTokens | None
    memory_slots: list[str]  # the names of the columns of `memory_attention`

    @property
    def tiles(self) -> np.ndarray:
        """(T, 4) xyxy: what each forward pass saw. An image that was read whole is one tile."""
        return np.array([tile.region for tile in self.tiling.tiles])
