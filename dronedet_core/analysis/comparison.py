"""Two detectors on one image: what the explorer's tabs and the report are drawn from."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from dronedet_core.analysis.matching import Matches, Rule, match
from dronedet_core.analysis.pairing import Paired, pair_detections, pair_objects
from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.data.images import Pixels, read_image
from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.errors import known_as
from dronedet_core.inference.detections import SCORING_THRESHOLD, Detections
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.results import Results, load_results
from dronedet_core.inference.trace import Trace


@dataclass(frozen=True, eq=False)
class Subject:
    """One frame of a data set. A set with no classes is unlabelled."""

    dataset: Dataset = field(repr=False)
    index: int
    reading: Reading = AS_IS

    @cached_property
    def frame(self) -> Frame:
        return self.dataset.frames[self.index]

    @cached_property
    def pixels(self) -> Pixels:
        """What the models see."""
        return self.frame.read(self.reading)

    @property
    def as_read(self) -> Frame:
        """The frame, for code that reads pixels itself and must get these."""
        return replace(self.frame, read=partial(read_image, self.pixels))

    @property
    def labelled(self) -> bool:
        return bool(self.dataset.classes)


@dataclass(frozen=True, eq=False)
class Run:
    """One contender's pass over one image, before any threshold. Saved results have boxes alone."""

    detections: Detections
    trace: Trace | None = None
    seconds: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    detector: Detector

    @cached_property
    def title(self) -> str:
        return f"{self.name} · {self.detector.parameter_count / 1e6:.1f} M parameters"

    @property
    def threshold(self) -> float:
        return self.detector.threshold

    def detect(self, subject: Subject) -> Detections:
        return self.detector.predict(subject.pixels, SCORING_THRESHOLD)

    def run(self, subject: Subject) -> Run:
        pixels, start = subject.pixels, time.perf_counter()
        trace = self.detector.trace(pixels, SCORING_THRESHOLD)
        return Run(trace.detections, trace, time.perf_counter() - start)


@dataclass(eq=False)
class SavedResults:
    """Another detector's results file. It is read for whichever data set it is asked about."""

    name: str
    path: Path
    threshold = 0.25  # a file does not say; this is YOLO's default
    _read: tuple[Dataset, Results] | None = None

    @property
    def title(self) -> str:
        return f"{self.name} · saved results"

    def read_for(self, dataset: Dataset) -> Results:
        read = self._read
        if read is None or read[0] is not dataset:
            with known_as(self.path, self.name):
                read = self._read = dataset, load_results(self.path, dataset)
        return read[1]

    def detect(self, subject: Subject) -> Detections:
        return self.read_for(subject.dataset).detections[subject.index]

    def run(self, subject: Subject) -> Run:
        return Run(self.detect(subject))


Contender = Model | SavedResults


@dataclass(frozen=True)
class Side:
    letter: str  # "A" or "B"
    contender: Contender
    threshold: float
    run: Run

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.contender.title}"

    @property
    def found(self) -> Detections:
        return self.run.detections.above(self.threshold)


@dataclass(frozen=True)
class Comparison:
    subject: Subject
    sides: tuple[Side, ...]
    rule: Rule

    def matches(self, side: Side) -> Matches | None:
        """None where there are no labels."""
        if not self.subject.labelled:
            return None
        return match(side.found, self.subject.frame, self.subject.dataset.classes, self.rule)

    def paired(self) -> list[Paired]:
        """Each true object, or without labels each detection, and which sides have it."""
        (a, b), subject = (side.found for side in self.sides), self.subject
        if not subject.labelled:
            return pair_detections(a, b, self.rule)
        return pair_objects(a, b, subject.frame, subject.dataset.classes, self.rule)


def open_contender(
    checkpoint: str | Path, name: str | None = None, device: str | None = None
) -> Contender:
    """A checkpoint, or a results file."""
    path = Path(checkpoint)
    if is_results(path):
        return SavedResults(name or path.name, path)
    detector = Detector.load(checkpoint, device)
    return Model(name or detector.name, detector)


def is_results(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".json", ".csv")
