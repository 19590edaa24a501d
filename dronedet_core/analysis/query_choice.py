"""Which query a click means, its match in another model, and what it became in each layer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dronedet_core.analysis.attention import Point, checked_query
from dronedet_core.analysis.overlaps import Overlaps
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.trace import Trace


@dataclass(frozen=True)
class QueryPath:
    """One query's opinion as proposed, and after each decoder layer."""

    boxes: np.ndarray  # (1 + layers, 4) xyxy
    scores: np.ndarray
    names: list[str]  # of its best class

    @classmethod
    def of(cls, trace: Trace, query: int) -> Self:
        query = checked_query(trace, query)
        stages = [trace.proposals, *(layer.result for layer in trace.layers)]
        rows = np.array([stage.probabilities[query] for stage in stages])
        names = [trace.proposals.classes[label].name for label in rows.argmax(1)]
        return cls(np.array([stage.boxes[query] for stage in stages]), rows.max(1), names)

    def fit(self, truths: np.ndarray) -> np.ndarray:
        """Each box's IoU with the one true box that any of them fits best, or else zeros."""
        ious = np.array([_ious(box, truths) for box in self.boxes])
        return ious[:, ious.max(0).argmax()] if len(truths) else np.zeros(len(ious))


def best_query(trace: Trace) -> int:
    if len(trace.detections):
        return int(trace.detections.queries[0])
    return int(trace.layers[-1].result.probabilities.max(1).argmax())


def query_at(
    trace: Trace,
    spot: Point,
    reach: float,
    boxed: Detections | None = None,
    dots: np.ndarray | None = None,
) -> int:
    """The dot within `reach` of a spot; or else the box there; or else the nearest query.

    `boxed` and `dots` (Q, 2) are what the picture shows.
    """
    gaps = np.hypot(*((trace.query_points if dots is None else dots) - spot).T)
    # Of dots in one place, the surest is drawn on top.
    nearest = int(np.lexsort((-trace.layers[-1].result.probabilities.max(1), gaps))[0])
    if boxed is None or (dots is not None and gaps[nearest] <= reach):
        return nearest
    inside = (boxed.boxes[:, :2] - reach <= spot) & (spot <= boxed.boxes[:, 2:] + reach)
    under = boxed[np.flatnonzero(inside.all(1))]
    if not len(under):
        return nearest
    return int(under.queries[np.hypot(*(centres(under.boxes) - spot).T).argmin()])


def counterpart(trace: Trace, query: int, other: Trace) -> int:
    """The query of `other` that is about the same thing, or else the nearest."""
    if other is trace:
        return query
    box, found = trace.layers[-1].result.boxes[query], other.detections
    # Fit counts twice, so that a faint query on the object beats a sure one on its neighbour.
    worth = _ious(box, found.boxes) ** 2 * found.scores
    if worth.any():
        return int(found.queries[worth.argmax()])
    return query_at(other, place_of(trace, query), 0, dots=centres(other.layers[-1].result.boxes))


def place_of(trace: Trace, query: int) -> Point:
    """The centre of a query's last box, kept inside the image."""
    x, y = centres(trace.layers[-1].result.boxes[query]).clip(0, trace.tiling.image_size).tolist()
    return x, y


def centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def _ious(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    rows = np.arange(len(others))
    return Overlaps.of(box[None], others, np.zeros_like(rows), rows).iou
