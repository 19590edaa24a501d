"""What a checkpoint finds at its default threshold, matched by centre in box.

python benchmarks/default_threshold.py LABELS.json gm-detr-nano-sky rt-detr-nano-sky
"""

import numpy as np
import typer

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.data.sources import open_dataset


def main(data: str, checkpoints: list[str]) -> None:
    dataset = open_dataset(data)
    for detector in map(Detector.load, checkpoints):
        matches = [
            match(detector.predict(frame.read()), frame, dataset.classes, "centre")
            for frame in dataset.frames
        ]
        recall = 1 - np.concatenate([each.missed for each in matches]).mean()
        false = np.mean([each.false.sum() for each in matches])
        name = f"{detector.name} at {detector.threshold}"
        print(f"{name}: {recall:.0%} found, {false:.2f} false a frame")


if __name__ == "__main__":
    typer.run(main)
