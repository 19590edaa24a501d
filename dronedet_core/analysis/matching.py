"""Pair detections with true objects: found, false or missed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.analysis.overlaps import Indices, Mask, Overlaps
from dronedet_core.analysis.pool import Pool
from dronedet_core.data.dataset import Category, Dataset, Frame
from dronedet_core.inference.detections import Detections

# "iou": the boxes overlap by half, as in AP50. "centre": the detection's centre is in the true box,
# which forgives data sets for drawing tiny boxes differently.
Rule = Literal["iou", "centre"]
RULE_NAMES: dict[Rule, str] = {"centre": "centre in box", "iou": "IoU ≥ 0.5"}


@dataclass(frozen=True)
class Matches:
    found: Mask  # for each detection: it took an object
    false: Mask  # for each detection: it took none, and lies in no crowd or ignore region
    missed: Mask  # for each object
    by_class: bool  # false if no class name is shared, in which case any class may match any


def match(
    found: Detections, frame: Frame, classes: Sequence[Category], rule: Rule = "iou"
) -> Matches:
    """Best score first, each detection takes the best-fitting free object of its class.

    So raising a threshold never changes what the remaining detections took.
    """
    pool = Pool.of([found], [frame], classes)
    matched, rows = Assignment.of(pool, rule), np.argsort(pool.detections.places)
    return Matches(matched.hits[rows], matched.false[rows], matched.takers < 0, pool.by_class)


def best_threshold(detections: Sequence[Detections], dataset: Dataset) -> float | None:
    """The threshold with the best F1 by IoU, to 0.01, or None if nothing was found."""
    return Assignment.of(Pool.of(detections, dataset.frames, dataset.classes)).best_threshold()


@dataclass(frozen=True)
class Assignment:
    """What each detection of a pool took. It holds at every threshold on the score."""

    pool: Pool
    taken: Indices  # for each detection: its row of `pool.truths`, or -1
    hits: Mask  # for each detection: it took an object that counts
    false: Mask  # for each detection: it took nothing, and lies in no ignore region

    @classmethod
    def of(cls, pool: Pool, rule: Rule = "iou") -> Self:
        return next(cls.at_each(pool, pool.overlaps, rule, [0.5]))

    @classmethod
    def at_each(
        cls,
        pool: Pool,
        pairs: Overlaps,
        rule: Rule,
        least_ious: Sequence[float],
        counted: Mask | bool = True,
    ) -> Iterator[Self]:
        """COCO's greedy matching among `pairs`, for each threshold on the overlap.

        A detection that finds no `counted` object may take another, or a crowd, and is then
        neither a hit nor false. A crowd takes any number of detections.
        """
        objects = len(pool.objects)
        counts = np.zeros(len(pool.truths) + 1, bool)  # the last is for -1
        counts[:objects] = counted
        crowd = pairs.target >= objects
        fit = np.where(crowd, pairs.within, pairs.iou if rule == "iou" else pairs.centred)
        rows = np.flatnonzero(pool.same_group(pairs) & (fit >= min(least_ious)))
        pairs, fit = pairs[rows], fit[rows]
        preference = (-pairs.target, -fit) if rule == "iou" else (pairs.target, pairs.distance)
        order = np.lexsort((*preference, ~counts[pairs.target], pairs.box))
        for least in least_ious:
            allowed = order[fit[order] >= least]
            taken = np.full(len(pool.detections), -1)
            choices = take_in_turn(pairs.box[allowed], pairs.target[allowed], objects)
            taken[list(choices)] = list(choices.values())
            yield cls(pool, taken, counts[taken], (taken < 0) & ~pool.detections.ignored)

    @cached_property
    def takers(self) -> Indices:
        """For each object: the detection that took it, or -1."""
        takers = np.full(len(self.pool.objects), -1)
        takers[self.taken[self.hits]] = np.flatnonzero(self.hits)
        return takers

    @cached_property
    def found_at(self) -> NDArray[np.floating]:
        """For each object: the highest threshold at which it is found, or minus infinity."""
        return np.pad(self.pool.scores, (0, 1), constant_values=-np.inf)[self.takers]

    def counts_at(self, thresholds: np.ndarray) -> tuple[Indices, Indices]:
        """The hits, and the false alarms, that score each threshold or more."""
        scores = self.pool.scores
        limits = -thresholds.astype(scores.dtype)  # as `Detections.above` compares them
        hits, false = (
            np.searchsorted(-scores[m], limits, "right") for m in (self.hits, self.false)
        )
        return hits, false

    def best_threshold(self) -> float | None:
        """The middle of the thresholds, to 0.01, with the best F1; None if nothing is found."""
        thresholds = np.arange(1, 100) / 100
        hits, false = self.counts_at(thresholds)
        if not hits.any():
            return None
        f1 = 2 * hits / (hits + false + len(self.pool.objects))
        best = thresholds[f1 == f1.max()]
        return float(best[len(best) // 2])


def take_in_turn(detections: Indices, truths: Indices, objects: int) -> dict[int, int]:
    """Go through pairs in order of preference. Truths numbered `objects` or more never run out."""
    choices: dict[int, int] = {}
    # Flags stay within the CPU's cache on a large set, where a set of numbers would not.
    served, gone = (bytearray(each.max(initial=0) + 1) for each in (detections, truths))
    for detection, truth in zip(detections.tolist(), truths.tolist(), strict=True):
        if not (served[detection] or gone[truth]):
            choices[detection] = truth
            served[detection], gone[truth] = True, truth < objects
    return choices
