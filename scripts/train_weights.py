"""Retrain shipped weights. A model and its baseline get the same frames for the same steps.

    dronedet download hit-uav --out hit-uav && dronedet download halmstad --out halmstad
    python scripts/train_weights.py hit-uav halmstad gm-detr-nano-sky fast-detr-ground

The same command goes on where it stopped.
"""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer
from joblib import Parallel, delayed
from sky_data import Sources, sky_dataset

from dronedet_core.cli.console import plain_errors
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.simulated import simulate_stills, simulated_dataset
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import SHIPPED_FOLDER
from dronedet_core.training.loop import train


class Stage(NamedTuple):
    data: Literal["simulator", "sky", "ground"]
    steps: int
    recipe: dict[str, float]
    after: str | None = None  # the weights that it starts from


# Larger crops give each spot more of the context that tells a window from a drone.
CONTEXT: dict[str, float] = {"batch_size": 16, "size": 160, "scale": 1}
SIMULATOR = Stage("simulator", 3000, {"batch_size": 12, "muon_factor": 0})
SCENERY = Stage("sky", 450, CONTEXT | {"rate": 2e-3})
GM_PAIR, DRONE_PAIR = ("gm-detr-nano", "salience-detr-nano"), ("drone-detr-nano", "rt-detr-nano")
STAGES = {
    **{f"{preset}-sky": SIMULATOR for preset in GM_PAIR},  # SCENERY does not improve these two
    **{f"{preset}-simulator": SIMULATOR for preset in DRONE_PAIR},
    **{f"{preset}-sky": SCENERY._replace(after=f"{preset}-simulator") for preset in DRONE_PAIR},
    "fast-detr-sky": Stage("sky", 3000, CONTEXT),
    **{f"{preset}-ground": Stage("ground", 400, {}) for preset in GM_PAIR + DRONE_PAIR},
    "fast-detr-ground": Stage("ground", 2500, {}),
}
NAMES = [name for name in STAGES if not name.endswith("-simulator")]
SKY_FRAMES: dict[Literal["train", "val"], int] = {"train": 5000, "val": 100}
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


def data_for(kind: str, hit_uav: Path, halmstad: Path, runs: Path, jobs: int) -> list[Dataset]:
    """To train on, and to choose the threshold on."""
    if kind == "simulator":  # swarms alone would show no near drone, and too little clutter
        scenes = chain(
            simulate_stills(11, 1200, SceneSettings()),
            simulate_stills(12, 200, SceneSettings(drones=4, drone_size=(20, 70))),
            simulate_stills(13, 400, SceneSettings(drones=0)),
        )
        return [simulated_dataset(scenes), open_dataset("sim", "val")]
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
    stage, preset = STAGES[name], name.rpartition("-")[0]
    detector = train(
        data[0], runs / name, preset, validation=data[1], resume=True,
        steps=max(1, round(longer * stage.steps)),
        init=stage.after and weights_file(runs, stage.after),
        changes={f"recipe.{key}": value for key, value in stage.recipe.items()},
    )  # fmt: skip
    detector.save(weights_file(runs, name), half=True)


def main(
    hit_uav: Path,
    halmstad: Path,
    names: Annotated[list[str] | None, typer.Argument(help="Default: all ten.")] = None,
    longer: Annotated[float, typer.Option(min=0, help="A factor on every stage's steps.")] = 1,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once, for a GPU.")] = 1,
    runs: Annotated[Path, typer.Option(help="For runs, and 1 GB of scenes.")] = Path("runs"),
    ship: Annotated[bool, typer.Option("--ship", help="Replace the package's weights.")] = False,
) -> None:
    names, runs = names or NAMES, runs / f"weights-{longer:g}x"
    if unknown := set(names) - set(NAMES):
        raise InputError(f"There are no weights {min(unknown)}; choose from {', '.join(NAMES)}.")
    needed = {*names, *(STAGES[name].after for name in names)}
    missing = [name for name in STAGES if name in needed and not weights_file(runs, name).exists()]
    for kind, group in groupby(missing, lambda name: STAGES[name].data):
        data = data_for(kind, hit_uav, halmstad, runs, jobs)
        Parallel(jobs)(delayed(retrain)(name, data, longer, runs) for name in group)
    for name in names:
        path = weights_file(runs, name)
        print(shutil.copy(path, SHIPPED_FOLDER) if ship else path)


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
