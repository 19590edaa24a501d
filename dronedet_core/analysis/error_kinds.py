"""Why each detection is wrong, and the AP that each kind of error costs.

The kinds and their fixes are those of TIDE (Bolya et al., ECCV 2020).
"""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np

from dronedet_core.analysis.matching import Assignment, Rule
from dronedet_core.analysis.overlaps import Indices, Mask
from dronedet_core.analysis.pool import split
from dronedet_core.analysis.precision import average_precision

Kind = Literal["class", "place", "both", "duplicate", "background", "miss"]
KINDS: tuple[Kind, ...] = get_args(Kind)
CLASS, PLACE, BOTH, DUPLICATE, BACKGROUND, MISS = range(len(KINDS))

NEAR = 0.1  # the IoU at which a box is about an object, though it may not fit it


@dataclass(frozen=True)
class Diagnosis:
    """For each detection of a pool. None of it depends on the threshold."""

    matched: Assignment
    kinds: Indices  # places in `KINDS`, or -1 for a hit
    targets: Indices  # the object that it took or is wrong about, or -1

    @classmethod
    def of(cls, matched: Assignment, rule: Rule) -> Self:
        pool = matched.pool
        pairs = pool.overlaps[pool.overlaps.target < len(pool.objects)]
        pairs = pairs[(pairs.iou >= NEAR) | pairs.centred]
        pairs = pairs[np.lexsort((pairs.target, -pairs.iou))]
        same, fits = pool.same_group(pairs), pairs.iou >= 0.5 if rule == "iou" else pairs.centred

        def closest(allowed: Mask) -> Indices:
            detections, first = np.unique(pairs.box[allowed], return_index=True)
            targets = np.full(len(pool.detections), -1)
            targets[detections] = pairs.target[allowed][first]
            return targets

        repeated = closest(same & fits)
        tests = {  # the first that finds an object decides
            -1: np.where(matched.hits, matched.taken, -1),
            PLACE: np.where(repeated < 0, closest(same & (pairs.iou >= NEAR)), -1),
            CLASS: closest(~same & fits),
            DUPLICATE: repeated,
            BOTH: closest(pairs.iou > NEAR),
        }
        passed = [targets >= 0 for targets in tests.values()]
        kinds = np.select(passed, list(tests), BACKGROUND)
        return cls(matched, kinds, np.select(passed, list(tests.values()), -1))

    def best_for_each_object(self, among: Mask) -> Indices:
        """The best-scored detection `among` those about each object, or -1."""
        rows = np.flatnonzero(among & (self.targets >= 0))
        objects, first = np.unique(self.targets[rows], return_index=True)
        best = np.full(len(self.matched.pool.objects), -1)
        best[objects] = rows[first]
        return best

    def ap_lost(self, all_points: bool) -> dict[Kind, float]:
        """How much AP would rise if one kind of error were fixed, and no other.

        An unfound object's best class or place error is fixed by making it a hit, any other false
        alarm by removing it. An unfound object with neither is a miss, and is itself removed.
        """
        matched, pool = self.matched, self.matched.pool
        groups, object_groups = pool.groups(pool.detections), pool.groups(pool.objects)
        objects = np.bincount(object_groups, minlength=len(pool.group_names))
        if not objects.any():
            return dict.fromkeys(KINDS, 0.0)
        unfound = matched.takers < 0
        menders = self.best_for_each_object((self.kinds == CLASS) | (self.kinds == PLACE))

        def mean_ap(hits: Mask, false: Mask, groups: Indices, left: Indices) -> float:
            values = [
                average_precision(hits[rows], false[rows], count, all_points) if count else 0.0
                for rows, count, had in zip(split(groups, len(left)), left, objects, strict=True)
                if count or (had and false[rows].any())
            ]
            return float(np.mean(values)) if values else 1.0

        def fixed(kind: int) -> float:
            if kind == MISS:
                gone = np.bincount(object_groups[unfound & (menders < 0)], minlength=len(objects))
                return mean_ap(matched.hits, matched.false, groups, objects - gone)
            mended = menders[unfound & (menders >= 0)]
            mended = mended[self.kinds[mended] == kind]
            hits, regrouped = matched.hits.copy(), groups.copy()
            hits[mended], regrouped[mended] = True, object_groups[self.targets[mended]]
            return mean_ap(hits, matched.false & (self.kinds != kind), regrouped, objects)

        before = mean_ap(matched.hits, matched.false, groups, objects)
        return {name: max(fixed(kind) - before, 0.0) for kind, name in enumerate(KINDS)}
