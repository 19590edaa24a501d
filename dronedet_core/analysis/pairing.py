"""Two models side by side: what both found, what only one did, and what neither did."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.error_kinds import NEAR
from dronedet_core.analysis.error_list import Errors
from dronedet_core.analysis.matching import Rule, take_in_turn
from dronedet_core.analysis.overlaps import Indices, Overlaps, touching
from dronedet_core.analysis.pool import overlaps_by_frame
from dronedet_core.data.dataset import Category, Frame
from dronedet_core.inference.detections import Detections

Outcome = Literal["both", "only A", "only B", "neither"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

Thresholds = tuple[float, float]  # A's and B's: the scores of two models are not comparable


@dataclass(frozen=True)
class Paired:
    frame: int  # its place in the data set's frames; 0 for a lone image
    box: tuple[float, float, float, float]  # xyxy: the object's; without labels A's, or else B's
    name: str
    outcome: Outcome
    object: int | None  # its row of the frame's objects; None without labels
    detections: tuple[int | None, ...]  # its row of A's detections in the frame, and of B's
    scores: tuple[float | None, ...]  # A's and B's


class Pairing:
    """Two analyses of the same frames. Any pair of thresholds is cheap."""

    def __init__(self, a: Analysis, b: Analysis) -> None:
        if not np.array_equal(a.pool.objects.boxes, b.pool.objects.boxes):
            raise ValueError("Both analyses must be of the same frames.")
        self.sides = (a, b)

    def counts(self, thresholds: Thresholds) -> dict[Outcome, int]:
        counts = np.bincount(self._outcomes(thresholds), minlength=len(OUTCOMES))
        return dict(zip(OUTCOMES, counts.tolist(), strict=True))

    def objects(self, thresholds: Thresholds, outcome: Outcome | None = None) -> list[Paired]:
        """Each true object, or each with one `outcome`, in the frames' order."""
        pool, outcomes = self.sides[0].pool, self._outcomes(thresholds)
        rows = np.flatnonzero(outcomes == (OUTCOMES.index(outcome) if outcome else outcomes))
        places, scores = [], []
        for side, threshold in zip(self.sides, thresholds, strict=True):
            found = side.found(threshold)[rows].tolist()
            place = np.append(side.pool.detections.places, -1)[side.matched.takers[rows]].tolist()
            score = side.matched.found_at[rows].tolist()
            places.append([p if f else None for p, f in zip(place, found, strict=True)])
            scores.append([s if f else None for s, f in zip(score, found, strict=True)])
        objects = pool.objects[rows]
        return list(
            map(
                Paired,
                objects.frames.tolist(),
                map(tuple, objects.boxes.tolist()),
                (pool.classes[label].name for label in objects.labels),
                (OUTCOMES[each] for each in outcomes[rows]),
                objects.places.tolist(),
                zip(*places, strict=True),
                zip(*scores, strict=True),
            )
        )

    def errors_of_only(self, side: Literal["A", "B"], thresholds: Thresholds) -> Errors:
        """One side's errors where the other is right: "A right, B wrong" is side "B".

        The other is right if it found the missed object, or has no false alarm near the false one.
        """
        wrong, right = (0, 1) if side == "A" else (1, 0)
        unshared = self._rival_scores[wrong] < float(thresholds[right])
        errors = self.sides[wrong].errors(thresholds[wrong])
        return errors.flagged(unshared, self.sides[right].found(thresholds[right]))

    def _outcomes(self, thresholds: Thresholds) -> Indices:
        a, b = (side.found(each) for side, each in zip(self.sides, thresholds, strict=True))
        return 2 * ~a + ~b

    @cached_property
    def _rival_scores(self) -> list[np.ndarray]:
        """For each side's false alarms: the best score of the other's near it."""
        pools = [side.pool for side in self.sides]
        a, b = (np.flatnonzero(side.matched.false) for side in self.sides)
        pairs = overlaps_by_frame(pools[0].detections[a], pools[1].detections[b])
        near = pairs.iou >= NEAR
        rows = (a[pairs.box[near]], b[pairs.target[near]])
        rivals = []
        for own, other in ((0, 1), (1, 0)):
            rivals.append(np.full(len(pools[own].scores), -np.inf, pools[other].scores.dtype))
            np.maximum.at(rivals[own], rows[own], pools[other].scores[rows[other]])
        return rivals


def pair_objects(
    a: Detections, b: Detections, frame: Frame, classes: Sequence[Category], rule: Rule = "iou"
) -> list[Paired]:
    """Each object of one frame. All the detections count, so apply each side's threshold first."""
    sides = (Analysis.of_frame(found, frame, classes, rule) for found in (a, b))
    return Pairing(*sides).objects((0, 0))


def pair_detections(a: Detections, b: Detections, rule: Rule = "iou") -> list[Paired]:
    """For an image with no labels: each of A's detections, then those that only B has.

    The closest are paired first, whatever their classes, and swapping the sides changes no pair.
    """
    ours, theirs = touching(a.boxes, b.boxes)
    pairs = Overlaps.of(a.boxes, b.boxes, ours, theirs)
    fits = pairs.iou >= 0.5
    if rule == "centre":
        fits = pairs.centred | Overlaps.of(b.boxes, a.boxes, theirs, ours).centred
    pairs = pairs[fits]
    pairs = pairs[np.lexsort((pairs.distance, -pairs.iou))]
    partners = take_in_turn(pairs.box, pairs.target, len(b))

    def paired(in_a: int | None, in_b: int | None) -> Paired:
        sides = ((a, in_a), (b, in_b))
        shown, row = next((found, row) for found, row in sides if row is not None)
        return Paired(
            frame=0,
            box=tuple(shown.boxes[row].tolist()),
            name=shown.classes[shown.labels[row]].name,
            outcome=OUTCOMES[2 * (in_a is None) + (in_b is None)],
            object=None,
            detections=(in_a, in_b),
            scores=tuple(None if at is None else float(found.scores[at]) for found, at in sides),
        )

    alone = sorted(set(range(len(b))) - set(partners.values()))
    return [paired(row, partners.get(row)) for row in range(len(a))] + [
        paired(None, row) for row in alone
    ]
