"""Score a model while it trains."""

from dronedet_core.analysis.matching import best_threshold
from dronedet_core.analysis.scores import score
from dronedet_core.data.dataset import Dataset
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.inference.detector import Detector


def validate(detector: Detector, dataset: Dataset) -> tuple[dict[str, float], float | None]:
    """AP before and after the decoder, to show what it adds, and the best threshold."""
    finals, proposals = [], []
    for frame in dataset.frames:
        trace = detector.trace(frame.read(), SCORING_THRESHOLD)
        finals.append(trace.detections)
        proposals.append(trace.proposals.detections(SCORING_THRESHOLD))
    after, before = (score(found, dataset, by_size=False) for found in (finals, proposals))
    scores = {"AP": after["AP"], "AP50": after["AP50"], "proposal_AP": before["AP"]}
    defined = {name: value for name, value in scores.items() if value is not None}
    return defined, best_threshold(finals, dataset)


def choose_threshold(detector: Detector, dataset: Dataset) -> float | None:
    found = [detector.predict(frame.read(), SCORING_THRESHOLD) for frame in dataset.frames]
    return best_threshold(found, dataset)
