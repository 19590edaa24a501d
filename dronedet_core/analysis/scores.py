"""Average precision and recall under any protocol, overall and by class and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dronedet_core.analysis.matching import Assignment
from dronedet_core.analysis.overlaps import Indices, Mask
from dronedet_core.analysis.pool import Pool, Rows, split
from dronedet_core.analysis.precision import average_precision
from dronedet_core.analysis.protocols import DEFAULT_PROTOCOL, SIZE_BINS, Protocol
from dronedet_core.data.dataset import Dataset
from dronedet_core.inference.detections import Detections

COMMON = 50  # the objects that a class needs to count in AP_common
_LOWER_CAPS = (1, 10, 100)

Scores = dict[str, float | None]  # from 0 to 1; None where there is no object to find


@dataclass(frozen=True)
class ClassScores:
    name: str
    objects: int
    scores: Scores


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol  # with the cap that was applied
    by_class: bool
    scores: Scores  # AP, AP50, AP75, AP_common, AR, AR1, ..., AP_small, AR_ir_small, ...
    classes: tuple[ClassScores, ...]  # the same, but for AP_common
    notes: tuple[str, ...]


def score(detections: Sequence[Detections], dataset: Dataset, by_size: bool = True) -> Scores:
    """The overall figures of the default protocol; with `by_size`, also AP_small and so on."""
    return evaluate(detections, dataset, by_size=by_size).scores


def evaluate(
    detections: Sequence[Detections],
    dataset: Dataset,
    protocol: str = DEFAULT_PROTOCOL,
    class_agnostic: bool = False,
    by_size: bool = True,
) -> Evaluation:
    """One `Detections` for each frame. Classes are matched by name: see `check_classes`."""
    pool = Pool.of(detections, dataset.frames, dataset.classes, not class_agnostic)
    return evaluate_pool(pool, Protocol.named(protocol), len(dataset.classes), by_size)


def evaluate_pool(pool: Pool, protocol: Protocol, known: int, by_size: bool = True) -> Evaluation:
    """The first `known` classes of the pool are the data's."""
    names = pool.group_names[:known]
    groups = pool.groups(pool.objects)
    kept = ~(pool.objects.ignored & protocol.clears_ignored)
    live = ~(pool.detections.ignored & protocol.clears_ignored)
    fullest = int(_turns(pool, pool.objects, kept, protocol).max(initial=0))
    protocol = protocol.for_swarms_of(fullest)
    turns = _turns(pool, pool.detections, live, protocol)
    live &= turns <= (protocol.cap or np.inf)
    pairs = pool.overlaps
    pairs = pairs[live[pairs.box] & np.append(kept, np.ones(len(pool.crowds), bool))[pairs.target]]
    members = split(pool.groups(pool.detections), len(names))

    def measure(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        """AP (IoU, class) and recall (cap, class) of objects in a range of areas; NaN if none."""
        counted = kept & (low <= pool.objects.areas) & (pool.objects.areas <= high)
        blamed = live & (low <= pool.detections.areas) & (pool.detections.areas <= high)
        objects = np.bincount(groups[counted], minlength=len(names))
        ious = protocol.least_ious
        precision = np.full((len(ious), len(names)), np.nan)
        if not counted.any():
            return precision, np.full((len(_LOWER_CAPS) + 1, len(names)), np.nan)
        found = np.zeros((len(_LOWER_CAPS) + 1, len(names)))
        for at, matched in enumerate(Assignment.at_each(pool, pairs, protocol.rule, ious, counted)):
            false, hits = matched.false & blamed, np.flatnonzero(matched.hits)
            for group in np.flatnonzero(objects):
                rows = members[group]
                precision[at, group] = average_precision(
                    matched.hits[rows], false[rows], objects[group], protocol.all_points
                )
            first_cap = np.searchsorted(_LOWER_CAPS, turns[hits])
            np.add.at(found, (first_cap, groups[matched.taken[hits]]), 1)
        return precision, found.cumsum(0) / np.where(objects, objects * len(ious), np.nan)

    precision, recall = measure(0, np.inf)
    ap50, ap75 = precision[[0, 5]] if protocol.rule == "iou" else np.full((2, len(names)), np.nan)
    figures = {"AP": precision.mean(0), "AP50": ap50, "AP75": ap75, "AR": recall[-1]}
    figures |= {f"AR{cap}": recall[at] for at, cap in enumerate(_LOWER_CAPS)}
    for size, areas in SIZE_BINS.items() if by_size else ():
        precision, recall = measure(*areas)
        figures |= {f"AP_{size}": precision.mean(0), f"AR_{size}": recall[-1]}

    objects = np.bincount(groups[kept], minlength=len(names))
    weights = np.ones(len(names), int)
    if protocol.weighs_classes:
        held = np.unique(pool.objects.frames[kept] * len(names) + groups[kept])
        weights = np.bincount(held % len(names), minlength=len(names))
    scores = {name: _mean(values, weights) for name, values in figures.items()}
    scores["AP_common"] = _mean(figures["AP"], weights * (objects >= COMMON))
    classes = tuple(
        ClassScores(name, int(objects[at]), {k: _defined(v[at]) for k, v in figures.items()})
        for at, name in enumerate(names)
    )
    notes = []
    if protocol.cap and fullest > protocol.cap:
        notes.append(
            f"One image holds {fullest} objects, more than this protocol's {protocol.cap} "
            "detections can find; the default protocol has no such ceiling."
        )
    return Evaluation(protocol, pool.by_class, scores, classes, tuple(notes))


def _turns(pool: Pool, rows: Rows, present: Mask, protocol: Protocol) -> Indices:
    """Each present row's place, from 1, among those that share a cap; 0 for the others."""
    keys = rows.frames * len(pool.classes) + pool.groups(rows) * (protocol.cap_per != "image")
    order = np.flatnonzero(present)[np.argsort(keys[present], kind="stable")]
    turns = np.zeros(len(rows), int)
    turns[order] = np.arange(1, len(order) + 1) - np.searchsorted(keys[order], keys[order])
    return turns


def _mean(values: np.ndarray, weights: np.ndarray) -> float | None:
    used = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[used], weights=weights[used])) if used.any() else None


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
