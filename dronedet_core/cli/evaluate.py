"""`dronedet eval`."""

import json
from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument

from dronedet_core.cli.options import AsJson, Data, Device


def evaluate(
    checkpoint: Annotated[str, Argument(help="A checkpoint, or a COCO results file (.json).")],
    data: Data,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Score a detector with pycocotools, in COCO's and GM-DETR's size bins."""
    from dronedet_core.analysis.scores import MOST_DETECTIONS, score, score_table
    from dronedet_core.data.dataset import check_classes
    from dronedet_core.data.sources import open_dataset
    from dronedet_core.inference.detections import SCORING_THRESHOLD
    from dronedet_core.inference.results import read_results

    dataset = open_dataset(data)
    if checkpoint.lower().endswith(".json"):
        detections = read_results(Path(checkpoint), dataset)
        check_classes(detections[0].classes, dataset)
    else:
        from dronedet_core.inference.detector import Detector

        detector = Detector.load(checkpoint, device)
        check_classes(detector.header.classes, dataset)
        frames = tqdm(dataset.frames, unit="image", leave=False, disable=None)
        detections = [detector.predict(frame.read(), SCORING_THRESHOLD) for frame in frames]
    scores = score(detections, dataset)
    facts = {"max_detections": MOST_DETECTIONS, "images": len(dataset.frames)}
    facts["simulated"] = dataset.simulated
    print(json.dumps(scores | facts) if as_json else score_table(scores, dataset))
