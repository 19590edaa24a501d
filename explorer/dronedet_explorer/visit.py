"""One visitor's choices, and the results kept for them. Nothing here knows of Gradio."""

import time
from dataclasses import dataclass, field
from typing import Literal

from dronedet_core.analysis.matching import Rule
from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.detector import Detector
from dronedet_explorer.shelf import Shelf
from dronedet_explorer.subjects import Subject, dataset_subject, simulated_subject

Source = Literal["simulated", "data", "upload"]
MOST_MODEL_PIXELS = 4096 * 2160  # a model's memory grows with its input


@dataclass(frozen=True)
class Choices:
    """What the controls above the tabs say. A box that has been emptied gives None."""

    source: Source
    seed: int | None
    index: int | None
    rule: Rule
    models: tuple[str, str]
    thresholds: tuple[float | None, float | None]


@dataclass(frozen=True, eq=False)
class Run:
    """One model's pass over one image, before any threshold."""

    detections: Detections
    seconds: float
    parameters: int
    own_threshold: float
    ignored_colour: bool


@dataclass(frozen=True)
class Side:
    model: str
    threshold: float
    run: Run

    @property
    def found(self) -> Detections:
        return self.run.detections.above(self.threshold)


@dataclass(frozen=True)
class Comparison:
    """What a tab draws from."""

    subject: Subject
    sides: tuple[Side, ...]
    rule: Rule


@dataclass
class Visit:
    """Holds one upload, one image and each model's run on it, however long a visitor stays."""

    upload: Subject | None = None
    drawn: dict[str, object] = field(default_factory=dict)  # what each view last showed
    _key: object = None
    _subject: Subject | None = None
    _runs: dict[str, Run] = field(default_factory=dict)

    def compare(self, choices: Choices, shelf: Shelf, dataset: Dataset | None) -> Comparison:
        """Runs a model only if it has not yet seen the chosen image."""
        subject = self._choose(choices, dataset)
        sides = []
        for model, threshold in zip(choices.models, choices.thresholds, strict=True):
            if model not in self._runs:
                self._runs[model] = _run(shelf.detector(model), subject)
            run = self._runs[model]
            sides.append(Side(model, run.own_threshold if threshold is None else threshold, run))
        return Comparison(subject, tuple(sides), choices.rule)

    def _choose(self, choices: Choices, dataset: Dataset | None) -> Subject:
        within = {"simulated": choices.seed, "data": choices.index, "upload": self.upload}
        key = (choices.source, within[choices.source])
        if self._subject is None or key != self._key:
            if choices.source == "simulated":
                self._subject = simulated_subject(choices.seed)
            elif choices.source == "data":
                self._subject = dataset_subject(dataset, choices.index)
            elif self.upload is None:
                raise InputError("Upload an image (PNG, JPEG, TIFF, BMP, PGM or WebP) to see it.")
            else:
                self._subject = self.upload
            self._key, self._runs = key, {}
        return self._subject


def _run(detector: Detector, subject: Subject) -> Run:
    height, width = subject.pixels.shape[:2]
    seen_width, seen_height = detector.header.preprocessing.resized(width, height)
    if seen_width * seen_height > MOST_MODEL_PIXELS:
        raise InputError(
            f"{subject.name} is {width}×{height}, too large for this page; crop or shrink it."
        )
    start = time.perf_counter()
    detections = detector.predict(subject.pixels, threshold=0)
    seconds = time.perf_counter() - start
    ignored_colour = detector.ignores_colour_of(subject.pixels)
    return Run(detections, seconds, detector.parameter_count, detector.threshold, ignored_colour)
