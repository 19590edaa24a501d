"""Recall and false alarms as one thing at a time gets harder.

A sweep keeps its detections, so another threshold or rule needs no model. Sweeps are generators:
each step is one point more, and a caller cancels by not asking for the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dronedet_core.analysis.matching import Rule, match
from dronedet_core.analysis.stress import Stress, stressed
from dronedet_core.data.dataset import Category, Frame, Objects
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import SCENES, SceneSettings, simulate_still
from dronedet_core.data.simulator.settings import check_whole_number
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.detector import Detector

# A field of `Stress`: its curve's name, its axis, and its values from easy to hard.
_STRESSES: dict[str, tuple[str, str, Sequence[float]]] = {
    "blur": ("blur", "Blur (σ, pixels)", (0, 0.5, 1, 2, 3, 5)),
    "noise": ("noise", "Noise (σ, grey levels)", (0, 4, 8, 16, 32, 64)),
    "contrast": ("contrast", "Contrast (times the original)", (1, 0.5, 0.25, 0.12, 0.06)),
    "distance": ("distance", "Distance (times the original)", (1, 1.5, 2, 3, 4, 6)),
    "inverted": ("polarity", "Polarity", (False, True)),
}
SCENE_CURVES = {"formation", "count", "size"}
COUNTS, SIZES = (5, 20, 50, 100, 200), (3, 5, 8, 14, 24)
LARGEST_WHEN_COUNTING = 10  # pixels: larger drones would have to shrink for a crowd to fit
_CLEAN, _ANY_SCENE = Stress(), SceneSettings()


@dataclass(frozen=True)
class Trial:
    """One point of a curve, before any threshold."""

    curve: str
    axis: str
    value: float | str
    frames: tuple[Frame, ...]  # as the model saw them
    detections: tuple[Detections, ...]


@dataclass(frozen=True)
class Curve:
    name: str
    axis: str
    values: list[float | str]  # names for polarity and formation
    recall: np.ndarray  # NaN where there is nothing to find
    false_alarms: np.ndarray  # per frame
    objects: np.ndarray  # how many each recall rests on


@dataclass(frozen=True)
class Sweep:
    classes: tuple[Category, ...]
    total: int  # trials, once finished
    trials: tuple[Trial, ...] = ()
    own_scores: np.ndarray | None = None  # if the objects are the model's clean detections
    simulated: bool = False  # the sweep made its own scenes

    @property
    def done(self) -> int:
        return len(self.trials)

    @property
    def reference(self) -> str:
        """One sentence to show beside the curves."""
        if self.own_scores is not None:
            return (
                "The image has no labels, so recall is the share of the model's own detections on "
                "the clean image that remain, and a false alarm is any new one."
            )
        return f"Measured against {'simulated scenes' if self.simulated else 'the labels'}."

    def curves(self, threshold: float, rule: Rule = "iou") -> list[Curve]:
        curves = []
        for name, axis in {trial.curve: trial.axis for trial in self.trials}.items():
            trials = [trial for trial in self.trials if trial.curve == name]
            found, objects, false = np.array([self._count(t, threshold, rule) for t in trials]).T
            recall = found / np.where(objects, objects, np.nan)
            values = [trial.value for trial in trials]
            curves.append(Curve(name, axis, values, recall, false, objects.astype(int)))
        return curves

    def _count(self, trial: Trial, threshold: float, rule: Rule) -> tuple[int, int, float]:
        found = objects = false = 0
        for frame, detections in zip(trial.frames, trial.detections, strict=True):
            if self.own_scores is not None:
                frame = replace(frame, objects=frame.objects[self.own_scores >= threshold])
            matches = match(detections.above(threshold), frame, self.classes, rule)
            found += int((~matches.missed).sum())
            objects += len(frame.objects)
            false += int(matches.false.sum())
        return found, objects, false / len(trial.frames)


def sweep_stress(
    detector: Detector, frame: Frame, classes: Sequence[Category] | None, base: Stress = _CLEAN
) -> Iterator[Sweep]:
    """Vary each stress in turn, with the others as in `base`. `classes` is None if unlabelled."""
    frame = replace(frame, read=cache(frame.read))

    @cache
    def detect(stress: Stress) -> Detections:
        return detector.predict(stressed(frame, stress).read(), 0)

    sweep = Sweep(tuple(classes or ()), sum(len(values) for *_, values in _STRESSES.values()))
    if classes is None:
        own = detect(Stress(seed=base.seed))
        frame = replace(frame, objects=Objects.of(own.boxes, own.labels))
        sweep = replace(sweep, classes=own.classes, own_scores=own.scores)
    for field, (name, axis, values) in _STRESSES.items():
        for value in values:
            stress = base.changed({field: value})
            shown = ("inverted" if value else "as it is") if field == "inverted" else value
            trial = Trial(name, axis, shown, (stressed(frame, stress),), (detect(stress),))
            yield (sweep := replace(sweep, trials=(*sweep.trials, trial)))


def sweep_scenes(
    detector: Detector,
    seed: int = 0,
    settings: SceneSettings = _ANY_SCENE,
    base: Stress = _CLEAN,
    stills: int = 2,
) -> Iterator[Sweep]:
    """Vary formation, count and size. Every point has the same `stills` cameras and backdrops."""
    check_whole_number("The number of stills", stills, 1)
    smallest, largest = (min(side, LARGEST_WHEN_COUNTING) for side in settings.drone_size)
    small = replace(settings, drone_size=(smallest, largest))
    counting = f"Number of drones, of at most {largest:g} pixels"
    plan: list[tuple[str, str, float | str, SceneSettings]] = [
        *(("formation", "Formation", s, replace(settings, scene=s)) for s in SCENES),
        *(("count", counting, n, replace(small, drones=n)) for n in COUNTS),
        *(("size", "Size (pixels)", s, replace(settings, drone_size=(s, s))) for s in SIZES),
    ]
    sweep = Sweep(CLASSES, len(plan), simulated=True)
    for name, axis, value, scene in plan:
        made = (as_frame(simulate_still(seed + number, scene)) for number in range(stills))
        frames = tuple(stressed(frame, base) for frame in made)
        found = tuple(detector.predict(frame.read(), 0) for frame in frames)
        trial = Trial(name, axis, value, frames, found)
        yield (sweep := replace(sweep, trials=(*sweep.trials, trial)))
