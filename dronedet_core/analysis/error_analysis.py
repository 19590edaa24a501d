"""One model's errors over a data set. Matching is done once, so any threshold is cheap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.analysis.error_kinds import CLASS, Diagnosis, Kind
from dronedet_core.analysis.error_list import SIZES, Errors, size_bins
from dronedet_core.analysis.matching import Assignment, Rule
from dronedet_core.analysis.overlaps import Indices, Mask
from dronedet_core.analysis.pool import Pool, split
from dronedet_core.analysis.precision import RECALLS, precision_at_recalls
from dronedet_core.analysis.protocols import DEFAULT_PROTOCOL, PROTOCOLS
from dronedet_core.analysis.scores import Evaluation, evaluate_pool
from dronedet_core.data.dataset import Category, Dataset, Frame
from dronedet_core.data.splits import series_of
from dronedet_core.inference.detections import SCORING_THRESHOLD, Detections

CONTRASTS = ("under 0.5", "0.5 to 1", "1 to 2", "2 to 4", "4 to 8", "8 or more")
_CONTRAST_EDGES = (0.5, 1, 2, 4, 8)


@dataclass(frozen=True)
class Counts:
    found: int
    false: int
    missed: int
    frames: int

    @property
    def false_per_frame(self) -> float:
        return self.false / self.frames

    @property
    def precision(self) -> float | None:
        return _share(self.found, self.found + self.false)

    @property
    def recall(self) -> float | None:
        return _share(self.found, self.found + self.missed)

    @property
    def f1(self) -> float | None:
        return _share(2 * self.found, 2 * self.found + self.false + self.missed)


@dataclass(frozen=True)
class GroupRecall:
    name: str
    found: int
    objects: int

    @property
    def recall(self) -> float | None:
        return _share(self.found, self.objects)


@dataclass(frozen=True)
class PrecisionCurve:
    name: str
    recall: NDArray[np.float64]  # 0, 0.01, ..., 1
    precision: NDArray[np.float64]  # the best with that recall or more; 0 if it is never reached


@dataclass(frozen=True)
class FalseAlarmCurve:
    """Both rise as the threshold falls. Recall holds from one point until the next."""

    thresholds: NDArray[np.floating]
    false_per_frame: NDArray[np.float64]
    recall: NDArray[np.float64]


@dataclass(frozen=True)
class Confusion:
    """The last row holds false alarms and the last column misses; both are named "background"."""

    true_names: tuple[str, ...]
    detected_names: tuple[str, ...]
    counts: Indices  # (true, detected)


class Analysis:
    """Give each frame's detections down to `SCORING_THRESHOLD`, and its `local_contrast` if known.

    If no class name is shared, any class may match any, and `by_class` is false. Only `evaluation`
    caps the detections, as `dronedet eval` does; all else counts them as `match` does.
    """

    def __init__(
        self,
        detections: Sequence[Detections],
        dataset: Dataset,
        rule: Rule = "iou",
        contrasts: Sequence[np.ndarray] | None = None,
    ) -> None:
        self.dataset, self.rule = dataset, rule
        self.protocol = PROTOCOLS[DEFAULT_PROTOCOL if rule == "iou" else "centre"]
        self.pool = Pool.of(detections, dataset.frames, dataset.classes)
        self.by_class = self.pool.by_class
        self.matched = Assignment.of(self.pool, rule)
        self.contrasts = None if contrasts is None else np.concatenate(contrasts)
        if self.contrasts is not None and len(self.contrasts) != len(self.pool.objects):
            raise ValueError("There must be one contrast for each object of each frame.")

    @classmethod
    def of_frame(
        cls, found: Detections, frame: Frame, classes: Sequence[Category], rule: Rule = "iou"
    ) -> Self:
        return cls([found], Dataset(frame.name, tuple(classes), (frame,)), rule)

    @cached_property
    def evaluation(self) -> Evaluation:
        """AP and AR, overall and by class and size."""
        return evaluate_pool(self.pool, self.protocol, len(self.dataset.classes))

    @cached_property
    def best_threshold(self) -> float | None:
        """With the best F1, to 0.01; None if nothing is found."""
        return self.matched.best_threshold()

    @cached_property
    def ap_lost(self) -> dict[Kind, float]:
        """From 0 to 1: AP50, or AP by centre. The parts do not add up to all that is lost."""
        return self._diagnosis.ap_lost(self.protocol.all_points)

    @cached_property
    def precision_curves(self) -> list[PrecisionCurve]:
        """One for each class that has objects; if there are several, their mean comes first."""
        pool, hits, false = self.pool, self.matched.hits, self.matched.false
        names = pool.group_names
        members = split(pool.groups(pool.detections), len(names))
        objects = np.bincount(pool.groups(pool.objects), minlength=len(names))
        curves = [
            PrecisionCurve(name, RECALLS, precision_at_recalls(hits[rows], false[rows], count))
            for name, rows, count in zip(names, members, objects, strict=True)
            if count
        ]
        if len(curves) < 2:
            return curves
        mean = np.mean([curve.precision for curve in curves], axis=0)
        return [PrecisionCurve("all classes", RECALLS, mean), *curves]

    @cached_property
    def false_alarm_curve(self) -> FalseAlarmCurve:
        """From a threshold that lets nothing through to one that lets everything through."""
        scores = self.pool.scores
        steps = np.concatenate([[np.inf], scores[self.matched.hits], scores[-1:]])
        thresholds = np.unique(steps)[::-1]
        hits, false = self.matched.counts_at(thresholds)
        objects = max(len(self.pool.objects), 1)
        return FalseAlarmCurve(thresholds, false / len(self.pool.frames), hits / objects)

    def threshold_for(self, false_per_frame: float) -> float:
        """A round threshold that finds the most, with at most so many false alarms per frame.

        It is never above 1, so false alarms that score 1 stay.
        """
        scores = self.pool.scores
        false = scores[self.matched.false]
        allowed = int(max(false_per_frame, 0) * len(self.pool.frames) + 1e-6)
        if allowed >= len(false):
            return SCORING_THRESHOLD
        barred = false[allowed]
        next_score = scores[scores > barred].min(initial=1)
        for digits in range(2, 8):
            rounded = (int(float(barred) * 10**digits) + 1) / 10**digits
            if barred < rounded <= next_score:
                return rounded
        return float(next_score)

    def found(self, threshold: float) -> Mask:
        """For each object, in the frames' order."""
        return self.matched.found_at >= float(threshold)

    def counts(self, threshold: float) -> Counts:
        found, false = int(self.found(threshold).sum()), int(self._false(threshold).sum())
        return Counts(found, false, len(self.pool.objects) - found, len(self.pool.frames))

    def errors(self, threshold: float) -> Errors:
        return self._errors.flagged(self._false(threshold), ~self.found(threshold))

    def recall_by_size(self, threshold: float) -> list[GroupRecall]:
        return self._recall_by(SIZES, size_bins(self.pool.objects.areas), threshold)

    def recall_by_contrast(self, threshold: float) -> list[GroupRecall]:
        """Empty if no contrasts were given."""
        if self.contrasts is None:
            return []
        return self._recall_by(CONTRASTS, np.digitize(self.contrasts, _CONTRAST_EDGES), threshold)

    def recall_by_clip(self, threshold: float) -> list[GroupRecall]:
        """In the order of their names; empty if neither labels nor file names tell of clips."""
        if not self._clips:
            return []
        names, places = np.unique(self._clips, return_inverse=True)
        return self._recall_by(names.tolist(), places[self.pool.objects.frames], threshold)

    def confusion(self, threshold: float) -> Confusion:
        """Each object counts once in its row, and each hit or false alarm once in its column."""
        pool, found, false = self.pool, self.found(threshold), self._false(threshold)
        misnamed = self._diagnosis.best_for_each_object(false & (self._diagnosis.kinds == CLASS))
        takers = np.where(found, self.matched.takers, misnamed)
        false[takers[takers >= 0]] = False
        known, background = len(self.dataset.classes), len(pool.classes)
        detected = np.append(pool.detections.labels, background)
        counts = np.zeros((known + 1, background + 1), np.int64)
        np.add.at(counts, (pool.objects.labels, detected[takers]), 1)
        counts[known] = np.bincount(pool.detections.labels[false], minlength=background + 1)
        names = (*(category.name for category in pool.classes), "background")
        first = 0 if self.by_class else known
        return Confusion((*names[:known], names[-1]), names[first:], counts[:, first:])

    @cached_property
    def _clips(self) -> list[str]:
        """Each frame's. Where the labels name none, names that differ by a last number are one."""
        frames = self.pool.frames
        if any(frame.clip for frame in frames):
            return [frame.clip or "no clip" for frame in frames]
        series = [series_of(frame.name) for frame in frames]
        if len({name.rpartition("/")[0] for name in series}) == 1:  # one folder holds them all
            series = [name.rpartition("/")[2] for name in series]
        return [f"{name}*" for name in series] if 1 < len(set(series)) < len(series) else []

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis.of(self.matched, self.rule)

    @cached_property
    def _errors(self) -> Errors:
        return Errors.possible(self._diagnosis, self.contrasts)

    def _false(self, threshold: float) -> Mask:
        return self.matched.false & (self.pool.scores >= float(threshold))

    def _recall_by(
        self, names: Sequence[str], bins: Indices, threshold: float
    ) -> list[GroupRecall]:
        found, objects = (
            np.bincount(each, minlength=len(names)).tolist()
            for each in (bins[self.found(threshold)], bins)
        )
        return list(map(GroupRecall, names, found, objects))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
