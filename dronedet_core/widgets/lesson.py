"""What a notebook works on: the shipped weights and simulated scenes, or the reader's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import ipywidgets
from PIL import Image

from dronedet_core.analysis.ablations import Ablations
from dronedet_core.analysis.published import PUBLISHED
from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.data.simulated import as_frame, simulate_stills, simulated_dataset
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.sources import SIMULATOR, open_dataset, open_training
from dronedet_core.errors import InputError
from dronedet_core.inference.detector import Detector
from dronedet_core.models.config import ModelConfig
from dronedet_core.plots.ablations import draw_beside_paper
from dronedet_core.training.ablation import run_studies
from dronedet_core.training.studies import Study, named_study
from dronedet_core.widgets.listings import say
from dronedet_core.widgets.panels import behind_button

SIMULATED_FRAMES = 24
_VALIDATION_SEED = 2
_WIDTH, _HEIGHT = 640, 512


@dataclass
class Lesson:
    checkpoint: str | Path | None = None  # a file, a run's folder or the name of shipped weights
    data: str | Path | None = None  # a label file or a data set's folder
    results: Ablations = field(default_factory=lambda: Ablations(Path("results").absolute()))

    def detector(
        self, shipped: str, suits: Callable[[ModelConfig], object] = lambda _: True
    ) -> Detector:
        """The reader's checkpoint if it has the parts that a lesson opens up, or else `shipped`."""
        if self.checkpoint:
            own = Detector.load(self.checkpoint, "cpu")
            if suits(own.header.config):
                return own
            say(f"Your checkpoint lacks a part that this lesson needs, so it uses `{shipped}`.")
        return Detector.load(shipped, "cpu")

    @cached_property
    def dataset(self) -> Dataset:
        """Frames to look at and to score on."""
        if self.data:
            return open_dataset(self.data)
        settings = SceneSettings(width=_WIDTH, height=_HEIGHT)
        return simulated_dataset(simulate_stills(_VALIDATION_SEED, SIMULATED_FRAMES, settings))

    @property
    def simulated(self) -> bool:
        return not self.data or self.dataset.simulated

    def frame(self, seed: int = 0, **scene: object) -> Frame:
        """A scene simulated with these `SceneSettings`, or one of the reader's labelled frames."""
        if not self.data:
            settings = SceneSettings(**{"width": _WIDTH, "height": _HEIGHT} | scene)  # type: ignore[arg-type]
            return as_frame(simulate_still(seed, settings))
        if not (frames := [f for f in self.dataset.frames if len(f.objects) and not f.problem]):
            raise InputError(f"{self.dataset.name} has no labelled object to look at.")
        return frames[seed % len(frames)]

    def offer_rerun(self, study: str, rows: Sequence[str]) -> None:
        """A button that trains these rows of a study afresh, on the reader's data or simulated."""
        whole = named_study(study)
        short = Study(whole.name, tuple(row for row in whole.rows if row.name in rows))

        def rerun(steps: int, seeds: int) -> Image.Image:
            dataset, validation = open_training(self.data or SIMULATOR)
            if validation is None:
                raise InputError(f"{self.data} has no val split to score a study on.")
            with TemporaryDirectory() as out:
                scored = validation.spread(min(steps, 100))
                (results,) = run_studies([short], dataset, scored, out, steps, seeds)
            return draw_beside_paper(results, PUBLISHED[study])

        behind_button(
            "Train and score (minutes)",
            rerun,
            steps=ipywidgets.SelectionSlider(options=(2, 50, 150, 400, 1000), value=150),
            seeds=ipywidgets.IntSlider(1, min=1, max=3),
        )
