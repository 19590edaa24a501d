"""Score a model while it trains."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from dronedet_core.analysis.matching import best_threshold
from dronedet_core.analysis.pool import Pool
from dronedet_core.analysis.scores import Scores, score
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.inference.detector import Detector
from dronedet_core.training.frame_store import Reader


class Verdict(NamedTuple):
    scores: dict[str, float]  # AP before and after the decoder, to show what it adds
    threshold: float | None
    final: Scores  # every overall figure after the decoder
    seconds: list[float]  # for each frame
    pool: Pool  # what was found after the decoder, whatever its class


def validate(
    detector: Detector, reader: Reader, count: int, give_up: Callable[[], bool] = lambda: False
) -> Verdict | None:
    """On at most `count` evenly spaced frames. None if `give_up` came true, as on Ctrl-C."""
    frames, finals, proposals, seconds = [], [], [], []
    total = len(reader.dataset.frames)
    for index in range(0, total, -(-total // count)):
        if give_up():
            return None
        if (pixels := reader(index)) is not None:
            start = time.perf_counter()
            proposed, final = detector.before_and_after(pixels)
            seconds.append(time.perf_counter() - start)
            frames.append(reader.dataset.frames[index])
            finals.append(final.detections(SCORING_THRESHOLD))
            proposals.append(proposed.detections(SCORING_THRESHOLD))
    dataset = replace(reader.dataset, frames=tuple(frames))
    after, before = (score(found, dataset, by_size=False) for found in (finals, proposals))
    scores = {"AP": after["AP"], "AP50": after["AP50"], "proposal_AP": before["AP"]}
    defined = {name: value for name, value in scores.items() if value is not None}
    pool = Pool.of(finals, frames, dataset.classes, by_class=False)
    return Verdict(defined, best_threshold(finals, dataset), after, seconds, pool)
