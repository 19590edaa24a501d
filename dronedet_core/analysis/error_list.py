"""Each false alarm and each missed object, worst first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.analysis.error_kinds import KINDS, MISS, NEAR, Diagnosis, Kind
from dronedet_core.analysis.overlaps import Indices, Mask
from dronedet_core.analysis.pool import Pool, Rows
from dronedet_core.errors import InputError

# By the side of a square of the same area. The edges are GM-DETR's and COCO's.
SIZES = ("up to 9 px", "9 to 16 px", "16 to 32 px", "32 to 96 px", "over 96 px")
_SIZE_EDGES = np.array([9, 16, 32, 96]) ** 2


def size_bins(areas: np.ndarray) -> Indices:
    """Places in `SIZES`."""
    return np.searchsorted(_SIZE_EDGES, areas)


@dataclass(frozen=True)
class Error:
    frame: int  # its place in the data set's frames
    box: tuple[float, float, float, float]  # xyxy: the detection's, or the missed object's
    kind: Kind  # every object that is not found is a "miss", whatever lies near it
    name: str  # the detection's class, or the missed object's
    size: str  # one of `SIZES`
    score: float  # for a miss, the best score of any detection near it, or 0
    severity: float  # from 0 to 1
    detection: int | None  # its row of the frame's detections; None for a miss
    object: int | None  # the row of the frame's objects that it is about; None on background
    true_name: str | None  # that object's class


@dataclass(frozen=True)
class Errors:
    """A list of `Error`, worst first. It is held as columns, so that filtering is quick."""

    pool: Pool
    rows: Rows
    kinds: Indices  # places in `KINDS`
    scores: NDArray[np.floating]
    severities: NDArray[np.float64]
    detections: Indices  # rows of `pool.detections`, or -1
    objects: Indices  # rows of `pool.objects`, or -1

    @classmethod
    def possible(cls, diagnosis: Diagnosis, contrasts: np.ndarray | None) -> Self:
        """Whatever is an error at some threshold: each false alarm, and each object as a miss.

        A false alarm's severity is its score. A miss's is 1 less the best score near it, scaled
        from a half for the faintest object to 1 for the plainest, by contrast times side.
        """
        pool = diagnosis.matched.pool
        false, count = np.flatnonzero(diagnosis.matched.false), len(pool.objects)
        pairs = pool.overlaps
        pairs = pairs[(pairs.target < count) & (pairs.iou >= NEAR)]
        evidence = np.zeros(count)
        np.maximum.at(evidence, pairs.target, pool.scores[pairs.box])
        plainness = np.sqrt(pool.objects.areas) * (1 if contrasts is None else contrasts)
        standing = np.searchsorted(np.sort(plainness), plainness, "right") / max(count, 1)
        errors = cls(
            pool,
            pool.detections[false] + pool.objects,
            np.append(diagnosis.kinds[false], np.full(count, MISS)),
            np.append(pool.scores[false], evidence),
            np.append(pool.scores[false], (1 - evidence) * (1 + standing) / 2).clip(0, 1),
            np.append(false, np.full(count, -1)),
            np.append(diagnosis.targets[false], np.arange(count)),
        )
        return errors.select(np.argsort(-errors.severities, kind="stable"))

    def where(
        self, kind: Kind | None = None, name: str | None = None, size: str | None = None
    ) -> Self:
        """Those of a kind, a class and a size; None allows any. Either of two classes will do."""
        for value, choices in ((kind, KINDS), (size, SIZES)):
            if value is not None and value not in choices:
                raise InputError(f"{value!r} is not one of {', '.join(choices)}.")
        keep = np.ones(len(self), bool)
        if kind is not None:
            keep &= self.kinds == KINDS.index(kind)
        if size is not None:
            keep &= size_bins(self.rows.areas) == SIZES.index(size)
        if name is not None:
            named = np.array([category.name == name for category in self.pool.classes])
            truly = np.append(named[self.pool.objects.labels], False)
            keep &= named[self.rows.labels] | truly[self.objects]
        return self.select(keep)

    def flagged(self, detections: Mask, objects: Mask) -> Self:
        """The false alarms among some of the pool's detections, and misses among some objects."""
        missed, false = np.append(objects, False), np.append(detections, False)
        return self.select(
            np.where(self.kinds == MISS, missed[self.objects], false[self.detections])
        )

    def select(self, rows: np.ndarray | slice) -> Self:
        pool, *columns = vars(self).values()
        return type(self)(pool, *(column[rows] for column in columns))

    def worst(self, count: int) -> list[Error]:
        return list(self.select(slice(count)))

    def counts(self) -> dict[Kind, int]:
        return dict(zip(KINDS, np.bincount(self.kinds, minlength=len(KINDS)).tolist(), strict=True))

    def __len__(self) -> int:
        return len(self.kinds)

    def __iter__(self) -> Iterator[Error]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: int) -> Error:
        rows, truths, classes = self.rows, self.pool.objects, self.pool.classes
        target = self.objects[at]
        return Error(
            frame=int(rows.frames[at]),
            box=tuple(rows.boxes[at].tolist()),
            kind=KINDS[self.kinds[at]],
            name=classes[rows.labels[at]].name,
            size=SIZES[size_bins(rows.areas[at])],
            score=float(self.scores[at]),
            severity=float(self.severities[at]),
            detection=None if self.kinds[at] == MISS else int(rows.places[at]),
            object=None if target < 0 else int(truths.places[target]),
            true_name=None if target < 0 else classes[truths.labels[target]].name,
        )
