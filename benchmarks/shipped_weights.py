"""Score checkpoints by IoU and by centre in box, and count what their default thresholds let by.

python benchmarks/shipped_weights.py DATA gm-detr-nano-sky fast-detr-sky
"""

import typer
from timing import row, table

from dronedet_core import Detector
from dronedet_core.analysis.error_analysis import Analysis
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
        counts = Analysis(found, dataset, rule="centre").counts(detector.threshold)
        shares = [*(by_iou[name] for name in COLUMNS[:3]), by_centre["AP"]]
        shares += [counts.recall, counts.found / max(1, counts.found + counts.false)]
        points = ("n/a" if share is None else 100 * share for share in shares)
        row(detector.name, str(detector.threshold), *points, f"{counts.false / len(found):.2f}")


if __name__ == "__main__":
    typer.run(main)
