"""Score checkpoints by IoU and by centre in box, and count what their default thresholds let by.

python benchmarks/shipped_weights.py DATA gm-detr-nano-sky fast-detr-sky
"""

import numpy as np
import typer
from timing import row, table

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.scores import evaluate
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.detections import SCORING_THRESHOLD

COLUMNS = ("AP50", "AP", "AP_common", "Centre AP", "Recall", "Precision", "False a frame")


def main(data: str, checkpoints: list[str]) -> None:
    dataset = open_dataset(data)
    table(dataset.name, "Weights", "Threshold", *COLUMNS)
    for detector in map(Detector.load, checkpoints):
        found = [detector.predict(frame.read(), SCORING_THRESHOLD) for frame in dataset.frames]
        by_iou, by_centre = (
            evaluate(found, dataset, rule).scores for rule in ("infrared", "centre")
        )
        matches = [
            match(each.above(detector.threshold), frame, dataset.classes, "centre")
            for each, frame in zip(found, dataset.frames, strict=True)
        ]
        hits, false, missed = np.sum(
            [(each.found.sum(), each.false.sum(), each.missed.sum()) for each in matches], axis=0
        )
        shares = [*(by_iou[name] for name in COLUMNS[:3]), by_centre["AP"]]
        shares += [hits / (hits + missed), hits / max(1, hits + false)]
        points = ("n/a" if share is None else 100 * share for share in shares)
        row(detector.name, str(detector.threshold), *points, f"{false / len(matches):.2f}")


if __name__ == "__main__":
    typer.run(main)
