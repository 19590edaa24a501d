"""Two detectors on one image: what the explorer's tabs and the report are drawn from."""

import copy
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from dronedet_core.analysis.matching import Matches, Rule, match
from dronedet_core.analysis.pairing import Paired, pair_detections, pair_objects
from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.data.images import Pixels, read_image
from dronedet_core.data.reading import AS_IS, Polarity, Reading, Window
from dronedet_core.errors import known_as
from dronedet_core.inference.detections import SCORING_THRESHOLD, Detections
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.result_rows import holds_results, read_rows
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
    warming_up: bool = False  # the first pass at a size is slower than the rest


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    detector: Detector
    _sizes_run: set[tuple[int, ...]] = field(default_factory=set, repr=False)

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
        seconds, first = time.perf_counter() - start, pixels.shape not in self._sizes_run
        self._sizes_run.add(pixels.shape)
        return Run(trace.detections, trace, seconds, first)


@dataclass(eq=False)
class SavedResults:
    """Another detector's results file. It is read for whichever data set it is asked about."""

    name: str
    path: Path
    first_class: int | None = None  # the number that it gives the data's first class
    threshold = 0.25  # a file does not say; this is YOLO's default

    def __post_init__(self) -> None:
        self._read: dict[int, Results] = {}  # by the id of a data set, for as long as that lasts
        with known_as(self.path, self.name):
            saved = read_rows(self.path)
        numbers = {row.category_id for row in saved.rows if not row.category_name}
        self._classless = None in numbers
        self.numbers_its_classes = bool(numbers) and not (self._classless or saved.yolo_text)

    @property
    def title(self) -> str:
        return f"{self.name} · saved results"

    def counting_from(self, first_class: int, name: str) -> "SavedResults":
        twin = copy.copy(self)
        twin.name, twin.first_class, twin._read = name, first_class, {}
        return twin

    def read_for(self, dataset: Dataset) -> Results:
        if id(dataset) not in self._read:
            any_class = self._classless or not dataset.classes
            with known_as(self.path, self.name):
                results = load_results(self.path, dataset, self.first_class, any_class)
            self._read[id(dataset)] = results
            weakref.finalize(dataset, _forget, weakref.ref(self), id(dataset))
        return self._read[id(dataset)]

    def detect(self, subject: Subject) -> Detections:
        return self.read_for(subject.dataset).detections[subject.index]

    def run(self, subject: Subject) -> Run:
        return Run(self.detect(subject))


def _forget(reader: weakref.ref[SavedResults], dataset_id: int) -> None:
    if saved := reader():
        saved._read.pop(dataset_id, None)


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
    checkpoint: str | Path,
    name: str | None = None,
    device: str | None = None,
    first_class: int | None = None,
) -> Contender:
    """A checkpoint, or saved results: a file, or a folder that Ultralytics wrote."""
    path = Path(checkpoint)
    if holds_results(path):
        return SavedResults(name or path.absolute().name, path, first_class)
    detector = Detector.load(checkpoint, device)
    return Model(name or detector.name, detector)


def shared_reading(
    contenders: Sequence[Contender], polarity: Polarity | None, window: Window | None
) -> Reading:
    """Both sides see the same pixels, so one that learned from black-hot decides for both."""
    models = (each for each in contenders if isinstance(each, Model))
    chosen = [model.detector.choose_reading(polarity, window).polarity for model in models]
    return Reading("black-hot" if "black-hot" in chosen else polarity or "white-hot", window)
