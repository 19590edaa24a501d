"""Can a paper-size model, by its paper's loss, learn two real crops by heart?

    python benchmarks/overfit.py LABELS.json drone-detr

There is no augmentation or averaging, and nothing is frozen. A model that fails here has a fault.
"""

import time
from dataclasses import replace
from functools import partial
from itertools import count, product
from typing import Annotated

import numpy as np
import typer

from dronedet_core import Detector
from dronedet_core.analysis.scores import score
from dronedet_core.data.dataset import Dataset, Frame, Objects
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.devices import pick_device
from dronedet_core.training.batches import Batches
from dronedet_core.training.plan import make_plan

SIDE, FEWEST_OBJECTS, TARGET_AP50 = 128, 5, 0.9


def fullest_crop(frame: Frame) -> Frame | None:
    """The crop with the most objects, among those that cut through none."""
    crops = []
    for left, top in product(range(0, frame.width - SIDE, 8), range(0, frame.height - SIDE, 8)):
        boxes = frame.objects.boxes - [left, top, left, top]
        seen = Objects.of(boxes.clip(0, SIDE), frame.objects.labels)
        visible = seen.areas > 0
        if visible.sum() >= FEWEST_OBJECTS and np.array_equal(seen.boxes[visible], boxes[visible]):
            crops.append((left, top, seen[visible]))
    if not crops:
        return None
    left, top, objects = max(crops, key=lambda crop: len(crop[2]))
    pixels = frame.read()[top : top + SIDE, left : left + SIDE]
    return Frame(frame.id, frame.name, SIDE, SIDE, partial(np.copy, pixels), objects)


def two_crops(dataset: Dataset) -> Dataset:
    crops = list(filter(None, map(fullest_crop, dataset.spread(20).frames)))
    if len(crops) < 2:
        raise SystemExit(f"{dataset.name} has no two crops of {FEWEST_OBJECTS} or more objects.")
    return replace(dataset, frames=(crops[0], crops[-1]))


def main(
    data: str,
    model: str,
    rate: float = 2e-4,
    minutes: Annotated[float, typer.Option(help="Give up after this long.")] = 20,
) -> None:
    crops = two_crops(open_dataset(data, "train"))
    recipe = {"size": SIDE, "batch_size": 2, "augmentation": "none", "ema_decay": 0}
    recipe |= {"rate": rate, "warmup_steps": 20, "schedule": "constant"}
    plan = make_plan(crops, model, {f"recipe.{k}": v for k, v in recipe.items()}, None, seed=0)
    trainer = plan.trainer(pick_device())
    detector = Detector(trainer.average.model, plan.header)  # at decay 0, a copy of the live model
    images, targets = Batches(crops, plan.recipe, plan.header.preprocessing, seed=0)[0]
    print(f"{model} on crops of {[len(frame.objects) for frame in crops.frames]} objects")

    started = time.monotonic()
    for step in count(1):
        loss = trainer.step(images, targets, progress=0)["loss"]
        if step % 20:
            continue
        found = [detector.predict(frame.read(), 0) for frame in crops.frames]
        ap50, seconds = score(found, crops, by_size=False)["AP50"] or 0, time.monotonic() - started
        print(f"step {step}, {seconds:.0f} s: loss {loss:.2f}, AP50 {100 * ap50:.1f}", flush=True)
        if seconds > 60 * minutes:
            raise SystemExit(f"Missed AP50 {100 * TARGET_AP50:.0f} in {minutes:g} minutes.")
        if ap50 >= TARGET_AP50:
            return


if __name__ == "__main__":
    typer.run(main)
