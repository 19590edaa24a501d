"""Retrain shipped weights. A model and its baseline get the same frames for the same steps.

    dronedet download hit-uav --out hit-uav && dronedet download halmstad --out halmstad
    python scripts/train_weights.py hit-uav halmstad gm-detr-nano-sky fast-detr-ground

The same command goes on where it stopped.
"""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer
from joblib import Parallel, delayed
from sky_data import Sources, sky_dataset

from dronedet_core.cli.console import plain_errors
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import SHIPPED_FOLDER
from dronedet_core.training.loop import train

Kind = Literal["sky", "ground"]


class Training(NamedTuple):
    preset: str
    data: Kind
    steps: int


NANO = ("gm-detr-nano", "salience-detr-nano", "drone-detr-nano", "rt-detr-nano")
_TRAININGS = [
    Training("fast-detr", "sky", 5000),
    *(Training(preset, "sky", 2500) for preset in NANO),
    Training("fast-detr", "ground", 15000),
    *(Training(preset, "ground", 1500) for preset in NANO),
]
TRAININGS = {f"{each.preset}-{each.data}": each for each in _TRAININGS}
RECIPE_CHANGES: dict[Kind, dict[str, float]] = {
    # Larger crops give each spot more of the context that tells a window from a drone.
    "sky": {"batch_size": 16, "size": 160, "scale": 1},
    "ground": {},
}
SKY_FRAMES: dict[Literal["train", "val"], int] = {"train": 8000, "val": 100}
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


def data_for(kind: Kind, hit_uav: Path, halmstad: Path, runs: Path, jobs: int) -> list[Dataset]:
    """To train on, and to choose the threshold on."""
    aerial = [open_dataset(hit_uav, split) for split in SKY_FRAMES]
    if kind == "ground":
        return [with_rare_classes_repeated(aerial[0]), aerial[1]]
    sets = []
    for seed, (split, frames) in enumerate(SKY_FRAMES.items()):
        sources = Sources(aerial[seed], open_dataset(halmstad, split))
        sets.append(sky_dataset(sources, frames, seed, runs / f"sky-{split}", jobs))
    return sets


def weights_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def retrain(name: str, data: list[Dataset], longer: float, runs: Path) -> None:
    preset, kind, steps = TRAININGS[name]
    detector = train(
        data[0], runs / name, preset, validation=data[1], resume=True,
        steps=max(1, round(longer * steps)),
        changes={f"recipe.{key}": value for key, value in RECIPE_CHANGES[kind].items()},
    )  # fmt: skip
    if kind == "sky":  # the scenes' median size is no camera's, and `export` would default to it
        detector.header = detector.header.changed({"preprocessing.frame_size": None})
    detector.save(weights_file(runs, name), half=True)


def main(
    hit_uav: Path,
    halmstad: Path,
    names: Annotated[list[str] | None, typer.Argument(help="Default: all ten.")] = None,
    longer: Annotated[float, typer.Option(min=0, help="A factor on the number of steps.")] = 1,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once, for a GPU.")] = 1,
    runs: Annotated[Path, typer.Option(help="For runs, and 1.5 GB of scenes.")] = Path("runs"),
    ship: Annotated[bool, typer.Option("--ship", help="Replace the package's weights.")] = False,
) -> None:
    names, runs = names or list(TRAININGS), runs / f"weights-{longer:g}x"
    if unknown := set(names) - set(TRAININGS):
        known = ", ".join(TRAININGS)
        raise InputError(f"There are no weights {min(unknown)}; choose from {known}.")
    missing = [
        name for name in TRAININGS if name in names and not weights_file(runs, name).exists()
    ]
    for kind, group in groupby(missing, lambda name: TRAININGS[name].data):
        data = data_for(kind, hit_uav, halmstad, runs, jobs)
        Parallel(jobs)(delayed(retrain)(name, data, longer, runs) for name in group)
    for name in names:
        path = weights_file(runs, name)
        print(shutil.copy(path, SHIPPED_FOLDER) if ship else path)


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
