"""Accuracy after so many minutes of training from scratch on a CPU, beside YOLO26n's.

    make peer
    python benchmarks/time_to_train.py TASK yolo26n rt-detr-nano --minutes 2 --minutes 10 --seeds 3

TASK holds the same data twice: train.json and val.json (COCO), and data.yaml (Ultralytics', which
leaves a cache beside the labels). dronedet's scorer judges both. Run it on a quiet machine.
"""

import math
import statistics
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from peer import PEER, peer_python, yolo
from timing import row, table

from dronedet_core.analysis.scores import score
from dronedet_core.cli.console import plain_errors
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import SCORING_THRESHOLD, Detections
from dronedet_core.inference.devices import has_native_bf16, pick_device
from dronedet_core.inference.results import load_results
from dronedet_core.models.presets import named_config
from dronedet_core.training.loop import train

YOLO = "yolo26n"
FIGURES = ("AP50", "AP", "AP_common")
Outcome = tuple[int, list[Detections]]  # steps, and what it finds in each validation frame


def train_ours(
    task: Path, val: Dataset, model: str, minutes: float, seed: int, bf16: bool
) -> Outcome:
    data, changes = open_dataset(task / "train.json"), {"recipe.bf16": bf16}
    with TemporaryDirectory() as out:
        detector = train(
            data, out, model, minutes=minutes, seed=seed, changes=changes, device="cpu"
        )
    found = [detector.predict(frame.read(), SCORING_THRESHOLD) for frame in val.frames]
    return int(str(detector.header.training["steps"])), found


def train_yolo(task: Path, val: Dataset, minutes: float, seed: int, peer: Path) -> Outcome:
    with TemporaryDirectory() as out, yolo(peer, Path(out)) as call:
        results = Path(out, "results.json")
        steps = call("train", task=task.resolve(), minutes=minutes, seed=seed, results=results)
        return steps, load_results(results, val).detections


def main(
    task: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    models: Annotated[list[str], typer.Argument(help=f"Presets, or {YOLO}.")],
    minutes: Annotated[list[float], typer.Option(min=0.01, help="Repeat it for several.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each, from seed 0.")] = 1,
    bf16: Annotated[bool, typer.Option("--bf16", help="For presets; YOLO stays in fp32.")] = False,
    peer: Annotated[Path, typer.Option(help="Ultralytics' environment.")] = PEER,
) -> None:
    for model in models:  # a slip must show now, and not after an hour
        peer_python(peer) if model == YOLO else named_config(model)
    if YOLO in models and not (task / "data.yaml").is_file():
        raise InputError(f"{task} holds no data.yaml for YOLO.")
    val, bf16 = open_dataset(task / "val.json"), bf16 and has_native_bf16(pick_device("cpu"))
    table(task.resolve().name, "Model", "Precision", "Minutes", "Seed", "Steps", *FIGURES)
    for length, model in product(minutes, models):
        names, runs = (model, "bf16" if bf16 and model != YOLO else "fp32", f"{length:g}"), []
        for seed in range(seeds):
            if model == YOLO:
                steps, found = train_yolo(task, val, length, seed, peer)
            else:
                steps, found = train_ours(task, val, model, length, seed, bf16)
            scores = score(found, val, by_size=False)
            figures = (scores[name] for name in FIGURES)
            runs.append([steps, *(math.nan if each is None else 100 * each for each in figures)])
            row(*names, seed, *runs[-1])
        if seeds > 1:
            row(*names, "mean", *map(statistics.fmean, zip(*runs, strict=True)))
    if YOLO in models:
        print("\nYOLO26n is trained from scratch, without its pretrained weights.")


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
