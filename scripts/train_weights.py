"""Retrain shipped "-sky" weights. Every preset gets the same simulated frames and the same steps.

python scripts/train_weights.py drone-detr-nano rt-detr-nano
"""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from dronedet_core.cli.console import plain_errors
from dronedet_core.data.simulated import simulate_stills, simulated_dataset
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.checkpoint import SHIPPED_FOLDER
from dronedet_core.training.loop import train

RECIPE = {"recipe.batch_size": 12, "recipe.muon_factor": 0}  # what docs/weights.md has scored


def main(presets: list[str], steps: int = 3000, out: Path = SHIPPED_FOLDER) -> None:
    # Swarms alone would show no near drone, and too little of the clutter that causes false alarms.
    scenes = chain(
        simulate_stills(11, 1200, SceneSettings()),
        simulate_stills(12, 200, SceneSettings(drones=4, drone_size=(20, 70))),
        simulate_stills(13, 400, SceneSettings(drones=0)),
    )
    dataset, validation = simulated_dataset(scenes), open_dataset("sim", "val")
    for preset in presets:
        with TemporaryDirectory() as run:
            detector = train(
                dataset, run, preset, validation=validation, steps=steps, changes=RECIPE
            )
        detector.save(out / f"{preset}-sky.safetensors", half=True)


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
