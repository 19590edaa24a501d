"""Detectors over a whole data set, a frame at a time, so that a caller can stop and continue."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dronedet_core.analysis.comparison import Contender, Model, SavedResults, Subject
from dronedet_core.analysis.contrast import local_contrast
from dronedet_core.analysis.cures import Cures
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.evidence import Evidence
from dronedet_core.analysis.matching import Rule
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(eq=False)
class Survey:
    """What is known of one contender on a data set, by frame. Threads may share it.

    It holds at any threshold and under either rule. It does not refer to its contender, so a cache
    of surveys keeps no model alive.
    """

    dataset: Dataset = field(repr=False)
    reading: Reading = AS_IS
    detections: dict[int, Detections] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.contrasts: dict[int, np.ndarray] = {}  # for exactly the frames that are done
        self.evidence: dict[int, Evidence] = {}  # saved results have none
        self.cures: dict[int, Cures] = {}
        self.skipped: dict[int, str] = {}  # why a frame could not be read
        self._analyses: dict[Rule, tuple[Sequence[int], Analysis]] = {}
        self._lock = threading.Lock()

    @property
    def left(self) -> int:
        return len(self.dataset.frames) - len(self.contrasts) - len(self.skipped)

    def knows(self, index: int) -> bool:
        return index in self.contrasts or index in self.skipped

    def add(self, contender: Contender, subject: Subject) -> None:
        """One forward pass, unless the frame is known already."""
        if isinstance(contender, SavedResults):
            contender.read_for(self.dataset)  # a file that does not fit is no frame's fault
        with self._lock:
            if self.knows(index := subject.index):
                return
            try:
                pixels, run = subject.pixels, contender.run(subject)
            except InputError as error:
                self.skipped[index] = str(error)
                return
            self.detections[index] = run.detections
            if run.trace:
                self.evidence[index] = Evidence.of(run.trace, subject.frame, self.dataset.classes)
                self.contrasts[index] = self.evidence[index].contrasts
            else:
                self.contrasts[index] = local_contrast(pixels, subject.frame.objects.boxes)

    def add_cures(self, model: Model, index: int) -> None:
        """About six forward passes, unless the frame's cures are known already."""
        subject = Subject(self.dataset, index, self.reading)
        with self._lock:
            if index not in self.cures:
                self.cures[index] = Cures.of(
                    model.detector,
                    subject.as_read,
                    self.dataset.classes,
                    raw=subject.frame.read_raw(),
                    polarity=self.reading.polarity,
                )

    def analysis(self, indices: Sequence[int], rule: Rule) -> Analysis:
        """Of some frames that are done. The latest under each rule is kept."""
        kept = self._analyses.get(rule)
        if kept is None or kept[0] != indices:
            dataset = replace(self.dataset, frames=[self.dataset.frames[n] for n in indices])
            found, contrasts = (
                [self.detections[n] for n in indices],
                [self.contrasts[n] for n in indices],
            )
            kept = self._analyses[rule] = indices, Analysis(found, dataset, rule, contrasts)
        return kept[1]


def carry_on(contenders: Sequence[Contender], surveys: Sequence[Survey]) -> Iterator[int]:
    """Fill each contender's survey of one data set. Before each frame, yield how many are done.

    Wherever the caller stops, the frames done are spread over the whole set.
    """
    dataset, reading = surveys[0].dataset, surveys[0].reading
    if not dataset.classes:
        raise InputError("Errors can be counted only on images with labels.")
    total = len(dataset.frames)
    waiting = [n for n in spread_order(total) if not all(each.knows(n) for each in surveys)]
    for done, index in enumerate(waiting, total - len(waiting)):
        yield done
        subject = Subject(dataset, index, reading)  # so that it is read once for all
        for contender, survey in zip(contenders, surveys, strict=True):
            survey.add(contender, subject)


def spread_order(count: int) -> list[int]:
    """0 to `count`, in an order whose every beginning is about evenly spaced."""
    return np.argsort(np.arange(count) * _GOLDEN % 1).tolist()
