"""Retrain shipped weights. A model and its baseline get the same frames for the same steps.

    dronedet download hit-uav --out hit-uav && dronedet download halmstad --out halmstad
    python scripts/train_weights.py hit-uav halmstad gm-detr-nano-sky fast-detr-ground

The same command goes on where it stopped.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from joblib import Parallel, delayed
from sky_data import Sources, sky_dataset

from dronedet_core.cli.console import plain_errors
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import SHIPPED_FOLDER
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.loop import train

# Larger crops than a short run can afford give each object more context.
RECIPE = {"recipe.batch_size": 48, "recipe.size": 192, "recipe.scale": 1}
STEPS = {
    f"{preset}-{kind}": 4000
    for preset, config in PRESETS.items()
    for kind in ("sky", "ground")
    if config.any_size
}
SKY_FRAMES = {"train": 16_000, "val": 100}
MOST_REPEATS = 4


def with_rare_classes_repeated(dataset: Dataset) -> Dataset:
    """Repeat-factor sampling: a frame comes more often, the rarer its rarest class is."""
    labels = [set(frame.objects.labels.tolist()) for frame in dataset.frames]
    frequency = Counter(label for each in labels for label in each)
    commonest, frames = max(frequency.values()), []
    for frame, each in zip(dataset.frames, labels, strict=True):
        rarest = min((frequency[label] for label in each), default=commonest)
        frames += [frame] * min(MOST_REPEATS, round((commonest / rarest) ** 0.5))
    return replace(dataset, frames=tuple(frames))


def retrain(name: str, data: list[Dataset], steps: int, runs: Path, out: Path) -> None:
    preset, (dataset, validation) = name.rpartition("-")[0], data
    detector = train(
        dataset, runs / name, preset, validation=validation, steps=steps, changes=RECIPE,
        resume=True,
    )  # fmt: skip
    detector.save(out / f"{name}.safetensors", half=True)


def main(
    hit_uav: Path,
    halmstad: Path,
    names: Annotated[list[str] | None, typer.Argument(help="Default: all ten.")] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="A trial, whose weights stay in --runs.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once, for a GPU.")] = 1,
    runs: Annotated[Path, typer.Option(help="For runs, and 4 GB of scenes.")] = Path("runs"),
) -> None:
    names, out = names or list(STEPS), runs if steps else SHIPPED_FOLDER
    if unknown := set(names) - set(STEPS):
        raise InputError(f"There are no weights {min(unknown)}; choose from {', '.join(STEPS)}.")
    aerial = [open_dataset(hit_uav, "train"), open_dataset(hit_uav, "val")]
    data = {"ground": [with_rare_classes_repeated(aerial[0]), aerial[1]], "sky": []}
    if any(name.endswith("-sky") for name in names):
        clips = [open_dataset(halmstad, "train"), open_dataset(halmstad, "val")]
        for seed, (split, frames) in enumerate(SKY_FRAMES.items()):
            sources = Sources(aerial[seed], clips[seed])
            data["sky"].append(sky_dataset(sources, frames, seed, runs / f"sky-{split}", jobs))
    Parallel(jobs)(
        delayed(retrain)(name, data[name.rpartition("-")[2]], steps or STEPS[name], runs, out)
        for name in names
    )


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
