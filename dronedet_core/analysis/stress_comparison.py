"""Two detectors on one stressed image."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dronedet_core.analysis.comparison import Comparison, Model, Run, Subject
from dronedet_core.analysis.stress import Stress, stressed
from dronedet_core.data.dataset import Frame


def as_seen(subject: Subject) -> Frame:
    """The subject's frame, whose pixels are those that the models see."""
    return replace(subject.frame, read=lambda reading=None: subject.pixels)


@dataclass(eq=False)
class Stressed:
    """It keeps each model's run, so another threshold or rule needs no model."""

    clean: Subject
    stress: Stress
    _runs: dict[Model, Run] = field(default_factory=dict)

    @cached_property
    def subject(self) -> Subject:
        frame = stressed(as_seen(self.clean), self.stress)
        return Subject(replace(self.clean.dataset, frames=(frame,)), 0)

    def comparison(self, clean: Comparison) -> Comparison:
        """Saved results cannot be run on a changed image, so their side is left out."""
        if self.stress == Stress():
            return clean
        models = [(s, s.contender) for s in clean.sides if isinstance(s.contender, Model)]
        self._runs = runs = {
            model: self._runs.get(model) or self._run(model) for model in {m for _, m in models}
        }
        sides = tuple(replace(side, run=runs[model]) for side, model in models)
        return Comparison(self.subject, sides, clean.rule)

    def moved(self, spot: tuple[float, float], back: bool = False) -> tuple[float, float]:
        """Where the distance takes a spot of the clean image; or, `back`, where it came from."""
        size = np.array([self.clean.frame.width, self.clean.frame.height])
        factor = self.stress.distance if back else 1 / self.stress.distance
        x, y = ((spot - size / 2) * factor + size / 2).clip(0, size).tolist()
        return x, y

    def _run(self, model: Model) -> Run:
        _, start = self.subject.pixels, time.perf_counter()
        return Run(model.detect(self.subject), seconds=time.perf_counter() - start)
