"""The training loop."""

import itertools
import logging
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from torch.utils.data import DataLoader
from tqdm import tqdm

from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.devices import pick_device
from dronedet_core.models.presets import named_config
from dronedet_core.plots.curves import Row
from dronedet_core.training.batches import Batches
from dronedet_core.training.data_checks import check_data, readable_frames
from dronedet_core.training.plan import Length, Plan, make_plan, run_length
from dronedet_core.training.run_folder import RunFolder, warn_if_unwritable
from dronedet_core.training.trainer import Trainer
from dronedet_core.training.validation import choose_threshold, validate

log = logging.getLogger(__name__)

SAVE_SECONDS = 60
CURVE_POINTS = 200
VALIDATIONS = 5
VALIDATION_FRAMES = 100  # for the curve and the threshold; `dronedet eval` scores a whole set
THRESHOLD_FRAMES = 24  # of the training set, when there is no other


def train(
    dataset: Dataset,
    out: str | os.PathLike[str],
    model: str | None = None,
    *,
    validation: Dataset | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    init: str | os.PathLike[str] | None = None,
    changes: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Detector:
    """Train `model` on `dataset`, save it in the folder `out`, and return it.

    `minutes` counts optimisation only, not validation and saving. Ctrl-C saves before it stops.
    """
    # Slips in the request come first, because reading a large set takes minutes.
    target = pick_device(device)
    RunFolder.check_free(Path(out))
    if model:
        named_config(model)
    validation = validation and validation.spread(VALIDATION_FRAMES)
    check_data(dataset, validation)
    dataset = readable_frames(dataset)
    plan = make_plan(dataset, model, changes or {}, init, seed)
    length = run_length(plan.recipe, len(dataset.frames), minutes, steps, epochs)
    trainer = plan.trainer(target)
    detector = Detector(trainer.average.model, plan.header, Path(out).absolute().name)
    folder = RunFolder(Path(out))
    log.info(_describe(plan, trainer, detector, dataset))

    rows: list[Row] = []
    record = {"data": dataset.name, "frames": len(dataset.frames), "seed": seed}
    record |= {"init": init and Path(init).name, "recipe": plan.recipe.model_dump()}
    record["pretrained_backbone"] = plan.pretrained_backbone

    def save() -> None:
        done = {"steps": trainer.steps, "seconds": round(rows[-1]["seconds"], 1)}
        detector.header = detector.header.changed({"training": record | done})
        folder.save(detector, rows)

    # On a CPU, workers would only take cores from the model.
    workers = 0 if target.type == "cpu" else min(8, (os.cpu_count() or 1) // 2)
    batches = Batches(dataset, plan.recipe, plan.header.preprocessing, seed, workers)
    saved_at, validated = time.monotonic(), 0
    try:
        for row, progress in _optimise(trainer, batches, length):
            rows.append(row)
            if validation and int(progress * VALIDATIONS) > validated:
                validated = int(progress * VALIDATIONS)
                scores, threshold = validate(detector, validation)
                row |= scores
                _set_threshold(detector, threshold)
                shown = ", ".join(f"{name} {100 * value:.1f}" for name, value in scores.items())
                log.info(f"Step {trainer.steps}: {shown or 'no objects to score'}")
            if time.monotonic() - saved_at > SAVE_SECONDS:
                with warn_if_unwritable():
                    save()
                saved_at = time.monotonic()
        if validation is None:
            _set_threshold(detector, choose_threshold(detector, dataset.spread(THRESHOLD_FRAMES)))
        save()
    except (KeyboardInterrupt, InputError):
        if rows:  # the average only ever takes in steps that went well
            save()
            log.warning(f"Stopped after {trainer.steps} steps; the model so far is in {out}.")
        raise
    finally:
        folder.release_if_unused()
    log.info(f"Saved in {out}: {trainer.steps} steps, default threshold {detector.threshold}.")
    return detector


def _optimise(trainer: Trainer, batches: Batches, length: Length) -> Iterator[tuple[Row, float]]:
    """Step until the run ends, yielding mean losses and progress. The clock stops meanwhile."""
    loader = DataLoader(batches, None, sampler=itertools.count(), num_workers=batches.workers)
    reports: list[Row] = []
    progress = seconds = yielded_progress = yielded_seconds = 0.0
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1.0, bar_format=layout, disable=None, smoothing=0) as bar:
        started = time.monotonic()
        for images, targets in loader:
            reports.append(trainer.step(images, targets, progress))
            seconds += time.monotonic() - started
            progress = min(1.0, length.progress(trainer.steps, seconds))
            bar.set_postfix_str(f"step {trainer.steps}, loss {reports[-1]['loss']:.2f}", False)
            bar.update(progress - bar.n)
            due = progress >= min(1.0, yielded_progress + 1 / CURVE_POINTS)
            if due or trainer.steps == 1 or seconds - yielded_seconds > SAVE_SECONDS:
                means = {name: fmean(report[name] for report in reports) for name in reports[0]}
                yield {"step": trainer.steps, "seconds": seconds} | means, progress
                reports, yielded_progress, yielded_seconds = [], progress, seconds
            if progress == 1:
                return
            started = time.monotonic()


def _set_threshold(detector: Detector, threshold: float | None) -> None:
    if threshold is not None:
        detector.header = detector.header.changed({"threshold": threshold})


def _describe(plan: Plan, trainer: Trainer, detector: Detector, dataset: Dataset) -> str:
    recipe = plan.recipe
    views = f"{recipe.size}-px images"
    if recipe.augmentation == "crops":
        views = f"{recipe.size}-px crops at scale {recipe.scale:g}"
    text = (
        f"Training {plan.header.preset} ({detector.parameter_count / 1e6:.2f} M parameters) on "
        f"{len(dataset.frames)} frames of {dataset.name}: batches of {recipe.batch_size} {views}, "
        f"on {trainer.device} in {'bf16' if trainer.bf16 else 'fp32'}."
    )
    if plan.pretrained:
        text += f" {len(plan.pretrained)} of {len(plan.model.state_dict())} tensors are pretrained."
    return text
