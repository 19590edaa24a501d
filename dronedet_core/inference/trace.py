"""What a model did with one image, stage by stage, in the original image's pixels."""

from dataclasses import dataclass

import numpy as np

from dronedet_core.data.dataset import Category
from dronedet_core.inference.detections import Detections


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

    def detections(self, threshold: float) -> Detections:
        """One box for each query, of its best class, clipped to the image and best first."""
        boxes = self.boxes.clip(0, np.array(self.image_size * 2, np.float32))
        scores, labels = self.probabilities.max(1), self.probabilities.argmax(1)
        found = Detections(boxes, scores, labels, np.arange(len(boxes)), self.classes)
        found = found[np.all(boxes[:, 2:] > boxes[:, :2], axis=1)].above(threshold)
        return found[np.argsort(-found.scores, kind="stable")]


@dataclass(frozen=True)
class DecoderStage:
    result: Stage
    points: np.ndarray  # (Q, heads, levels, points, 2) where each query looked, x and y
    weights: np.ndarray  # (Q, heads, levels, points), summing to 1 for each head
    memory_attention: np.ndarray | None  # (Q, slots) the share of self-attention that each got


@dataclass(frozen=True)
class FilteredTokens:
    """A sparse encoder's choice of tokens. The per-token arrays follow its order of priority.

    Geometry is learned on objects only: `boxes`, `foci` and `centre` mean nothing on background.
    """

    salience: list[CellMap]  # from 0 to 1, by level
    points: np.ndarray  # (n, 2) the centre of each token that was kept at all
    levels: np.ndarray  # (n,) its place in `salience`
    layer_counts: list[int]  # encoder layer i refined the first layer_counts[i] of them
    boxes: np.ndarray | None  # (n, 4) xyxy: the box that each believes it lies in
    foci: np.ndarray | None  # (n, 2) with CAS: that box's focus
    centre: np.ndarray | None  # (n,) with BBS: true for a centre token, false for a boundary one


@dataclass(frozen=True)
class Trace:
    """A part that the model lacks is None or empty."""

    detections: Detections  # exactly what `predict` gives
    token_scores: list[CellMap]  # the best class probability of every token, by level
    query_points: np.ndarray  # (Q, 2) the centre of the token that each query came from
    query_levels: np.ndarray  # (Q,) its place in `token_scores`
    proposals: Stage  # the queries before the decoder
    layers: list[DecoderStage]
    gates: list[CellMap]  # EDF-FAM's mean gate: 1 keeps a level's own map
    filtered: FilteredTokens | None
    memory_slots: list[str]  # the names of the columns of `memory_attention`
