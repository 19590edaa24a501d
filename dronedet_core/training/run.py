"""A run in progress: its parts, and the chores between steps that only the leader does."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import RUN_CHECKPOINT, Weights
from dronedet_core.inference.detector import Detector
from dronedet_core.training.batches import Batches
from dronedet_core.training.frame_store import Reader
from dronedet_core.training.plan import Plan, run_length
from dronedet_core.training.run_folder import BEST, RESUME, Record, RunFolder, warn_if_held_open
from dronedet_core.training.team import Team
from dronedet_core.training.validation import validate

log = logging.getLogger(__name__)

SAVE_GAP = (10, 60)  # seconds; the gap doubles from the first to the second
SAVING_SHARE = 0.05  # of the time at most, on a slow disk
THRESHOLD_FRAMES = 24  # of the training set, when there is no other


class Run:
    def __init__(
        self,
        record: Record,
        plan: Plan,
        state: Weights | None,
        dataset: Dataset,
        validation: Reader | None,
        folder: RunFolder,
        team: Team,
    ) -> None:
        options, frames = record.options, len(dataset.frames)
        self.record, self.history, self.plan = record, record.history, plan
        self.dataset, self.validation, self.folder = dataset, validation, folder
        self.length = run_length(
            plan.recipe, frames, options.minutes, options.steps, options.epochs
        )
        self.batches = Batches(dataset, plan.recipe, plan.header.preprocessing, options.seed, team)
        self.trainer = plan.trainer(team.device, options.seed, options.accumulate, team)
        if state is not None and not record.finished:
            try:
                self.trainer.restore(state, self.history.steps)
            except (RuntimeError, KeyError) as error:
                raise folder.damaged() from error
        self.detector = Detector(
            self.trainer.average.model, plan.header, folder.path.absolute().name
        )
        # At a half-trained model's own threshold, every image would be reported as too crowded.
        self._scorer = Detector(self.detector.model, plan.header.changed({"threshold": 1}))
        self._scorer.cuda_graphs = plan.recipe.cuda_graphs
        self._resumed_at = self.history.steps
        self._next_save = time.monotonic() + SAVE_GAP[0]

    @property
    def progress(self) -> float:
        return self.history.progress(self.length)

    def begin(self) -> None:
        """From here on, --resume needs neither the options nor the starting weights."""
        if not self.history.steps:
            self.folder.save_state(self.record, self.trainer.state())
        log.info(self._introduction())

    def validate_if_due(self, give_up: Callable[[], bool]) -> None:
        """Choose the threshold too. With no validation data that is all, once, at the end."""
        history = self.history
        if not history.validation_due(self.length) or not (self.validation or self.progress == 1):
            return
        self.trainer.average.check()
        reader = self.validation or self.batches.reader
        count = len(reader.dataset.frames) if self.validation else THRESHOLD_FRAMES
        if not (verdict := validate(self._scorer, reader, count, give_up)):
            return
        history.validated = (history.steps, history.seconds)
        if verdict.threshold is not None:
            self.record.header = self.record.header.changed({"threshold": verdict.threshold})
        if self.validation and (scores := verdict.scores):
            history.latest_row().update(scores)
            shown = ", ".join(f"{name} {100 * value:.1f}" for name, value in scores.items())
            log.info(f"Step {history.steps}: {shown}")
            if scores["AP"] > self.folder.best_ap():
                with warn_if_held_open():
                    self.folder.save_model(self._described(), BEST)

    def save_if_due(self, last: bool) -> None:
        started = time.monotonic()
        if not self.history.steps or (not last and started < self._next_save):
            return
        self.trainer.average.check()
        with nullcontext() if last else warn_if_held_open():
            self.folder.save_model(self._described())
            title = f"{self.plan.header.preset} on {self.dataset.name}"
            self.folder.save_curves(self.history.rows, title)
            # Last, so that the state never claims more than the other files hold.
            self.folder.save_state(
                self.record, {} if self.record.finished else self.trainer.state()
            )
        gap = min(max(SAVE_GAP[0], self.history.seconds), SAVE_GAP[1])
        self._next_save = started + max(gap, (time.monotonic() - started) / SAVING_SHARE)

    def salvage(self) -> None:
        """After a failure before the first save: keep a sound model, or else free the folder."""
        if (self.folder.path / RUN_CHECKPOINT).exists() or self._resumed_at:
            return
        if self.history.steps:
            with suppress(InputError, OSError):
                self.trainer.average.check()
                self.folder.save_model(self._described())
        if not any((self.folder.path / name).exists() for name in (RUN_CHECKPOINT, BEST)):
            (self.folder.path / RESUME).unlink(missing_ok=True)

    def _described(self) -> Detector:
        """The averaged model, with how it came about in its header."""
        options, row = self.record.options, self.history.latest_row()
        training: dict[str, object] = {
            "data": self.dataset.name,
            "frames": len(self.dataset.frames),
            "init": options.init and Path(options.init).name,
            "recipe": self.plan.recipe.model_dump(),
            "pretrained_backbone": self.plan.pretrained_backbone,
            "steps": self.history.steps,
            "seconds": round(self.history.seconds, 1),
            **options.model_dump(mode="json", include={"seed", "polarity", "window"}),
            **{name: row[name] for name in ("AP", "AP50") if name in row},
        }
        self.detector.header = self.record.header.changed({"training": training})
        return self.detector

    def summary(self) -> str:
        path, steps = self.folder.path, self.history.steps
        if not self.record.finished:
            return f"Stopped after {steps} steps, and saved in {path}; add --resume to go on."
        text = f"Saved in {path}: {steps} steps, default threshold {self.detector.threshold}."
        if self.folder.best_ap() > self.history.latest_row().get("AP", 1):
            text += f" An earlier model scored AP {100 * self.folder.best_ap():.1f}: {path / BEST}."
        return text

    def _introduction(self) -> str:
        plan, recipe, trainer = self.plan, self.plan.recipe, self.trainer
        views = f"{recipe.size}-px images"
        if recipe.augmentation == "crops":
            views = f"{recipe.size}-px crops at scale {recipe.scale:g}"
        if trainer.accumulate > 1:
            views += f" in {trainer.accumulate} parts"
        where = f"{trainer.team.size} × " * (trainer.team.size > 1) + trainer.device.type
        text = (
            f"Training {plan.header.preset} ({self.detector.parameter_count / 1e6:.2f} M "
            f"parameters) on {len(self.dataset.frames)} frames of {self.dataset.name}: batches of "
            f"{recipe.batch_size} {views}, on {where} in {'bf16' if trainer.bf16 else 'fp32'}."
        )
        if plan.pretrained:
            tensors = len(plan.model.state_dict())
            text += f" {len(plan.pretrained)} of {tensors} tensors are pretrained."
        if self.history.steps:
            text += f" Resuming after step {self.history.steps}, {self.progress:.0%} of the way."
        return text
