"""Name the first stage of the model that lost an object, or a clicked spot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dronedet_core.analysis.evidence import Evidence, Paths, Verdict
from dronedet_core.analysis.matching import Rule
from dronedet_core.analysis.overlaps import Overlaps
from dronedet_core.data.dataset import Category, Frame, Objects
from dronedet_core.data.images import read_image
from dronedet_core.errors import InputError
from dronedet_core.inference.trace import Trace

SPOT_CLASSES = (Category(id=0, name="a clicked spot"),)  # no model's class, so any class matches
SPOT_SIDE = 12  # pixels: a small drone, and the play in a click


@dataclass(frozen=True)
class Guess:
    """A query's opinion at one stage."""

    stage: str
    box: tuple[float, ...]  # xyxy
    score: float
    class_name: str
    iou: float  # with the target


@dataclass(frozen=True)
class Explanation:
    verdict: Verdict
    sentence: str
    box: tuple[float, ...]  # the target, xyxy
    size: tuple[float, float] | None  # its width and height; unknown for a clicked spot
    contrast: float  # see `local_contrast`
    query: int | None
    steps: tuple[Guess, ...]  # of that query; none if there is none
    token_score: float  # of the best token on the target
    token_rank: int  # from 1, among `token_count`
    token_count: int
    layers_survived: int  # by its longest-lasting token, out of `encoder_layers`
    encoder_layers: int  # 0 for a model that drops no tokens

    @property
    def tokens_dropped(self) -> bool | None:
        """Whether the encoder let go of all its tokens before the end; None if it never does."""
        return self.layers_survived < self.encoder_layers if self.encoder_layers else None


def why_missed(
    trace: Trace,
    frame: Frame,
    classes: Sequence[Category],
    index: int,
    threshold: float,
    rule: Rule = "iou",
) -> Explanation:
    """Follow the frame's object `index`. For many, keep `Evidence.of(...)` and `explain` it."""
    return explain(Evidence.of(trace, frame, classes), index, threshold, rule)


def why_missed_spot(trace: Trace, spot: tuple[float, float], threshold: float) -> Explanation:
    """Follow a point (x, y) of an unlabelled frame. Any class counts, by centre in box."""
    frame = spot_frame(trace, spot, threshold)
    return replace(why_missed(trace, frame, SPOT_CLASSES, 0, threshold, "centre"), size=None)


def spot_frame(trace: Trace, spot: tuple[float, float], threshold: float) -> Frame:
    """Labels, in `SPOT_CLASSES`, where object 0 is the spot and the rest are the detections.

    The spot's box is that of the smallest detection on it, or else a small square.
    """
    (width, height), point = trace.tiling.image_size, np.array(spot, float)
    if not (0 <= point[0] <= width and 0 <= point[1] <= height):
        raise InputError(f"({spot[0]:g}, {spot[1]:g}) is outside the {width}×{height} image.")
    boxes = trace.layers[-1].result.detections(threshold).boxes.astype(float)
    sizes, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2
    on_spot = np.flatnonzero((abs(centres - point) <= np.maximum(sizes, SPOT_SIDE) / 2).all(1))
    if len(on_spot):
        row = on_spot[sizes[on_spot].prod(1).argmin()]
        target, boxes = boxes[row], np.delete(boxes, row, 0)
    else:
        target = np.append(point - SPOT_SIDE / 2, point + SPOT_SIDE / 2)
    objects = Objects.of([target.clip(0, [width, height] * 2), *boxes], [0] * (len(boxes) + 1))
    return Frame(0, "", width, height, partial(read_image, trace.pixels), objects)


def explain(evidence: Evidence, index: int, threshold: float, rule: Rule = "iou") -> Explanation:
    fates, box = evidence.fates[rule], evidence.boxes[index]
    verdict = evidence.verdicts(threshold, rule)[index]
    query = int((fates.finders if verdict is Verdict.FOUND else fates.leads)[index])
    steps = steps_of(evidence.paths, query, box) if query >= 0 else ()
    if steps:
        sentence = f"Query {query} {_story(verdict, steps[-1], evidence, index, threshold, rule)}"
    else:
        sentence = _passed_over(evidence, index)
    if evidence.unknown[index]:
        sentence += f"; the model has no class {evidence.names[index]}"
    return Explanation(
        verdict,
        f"{sentence}.",
        box=tuple(box.tolist()),
        size=(float(box[2] - box[0]), float(box[3] - box[1])),
        contrast=float(evidence.contrasts[index]),
        query=query if steps else None,
        steps=steps,
        token_score=float(evidence.token_scores[index]),
        token_rank=int(evidence.token_ranks[index]),
        token_count=evidence.token_count,
        layers_survived=int(evidence.layers_survived[index]),
        encoder_layers=evidence.encoder_layers,
    )


def steps_of(paths: Paths, query: int, target: np.ndarray) -> tuple[Guess, ...]:
    row = np.searchsorted(paths.queries, query)
    boxes, stages = paths.boxes[row], np.arange(paths.boxes.shape[1])
    ious = Overlaps.of(boxes, target[None], stages, np.zeros_like(stages)).iou
    return tuple(
        Guess(
            f"decoder layer {stage}" if stage else "proposal",
            tuple(boxes[stage].tolist()),
            float(paths.scores[row, stage]),
            paths.classes[paths.labels[row, stage]].name,
            float(ious[stage]),
        )
        for stage in stages
    )


def _passed_over(evidence: Evidence, index: int) -> str:
    rank, queries = evidence.token_ranks[index], evidence.query_count
    best = f"its best token scored {evidence.token_scores[index]:.2f} and ranked {rank:,}"
    if evidence.outshone[index] and rank <= queries:
        return f"No query started on it: {best}, but gave way to a stronger token beside it"
    return f"None of the {queries:,} queries started on it: {best} of {evidence.token_count:,}"


def _story(
    verdict: Verdict, end: Guess, evidence: Evidence, index: int, threshold: float, rule: Rule
) -> str:
    truth, box = evidence.boxes[index], np.array(end.box)
    away = np.hypot(*(box[:2] + box[2:] - truth[:2] - truth[2:]) / 2)
    score = f"{end.score:.2f}" if verdict is Verdict.FOUND else _below(end.score, threshold)
    match verdict:
        case Verdict.DRIFTED:
            return f"started on it, but its box ended {away:.0f} px away"
        case Verdict.NEIGHBOUR:
            return "was on it, but its box went to a neighbouring object"
        case Verdict.BOX:
            ours, theirs = ("{:.0f}×{:.0f}".format(*b[2:] - b[:2]) for b in (box, truth))
            fault = f"has an IoU of {_below(end.iou, 0.5)} with"
            fault = fault if rule == "iou" else "has its centre outside"
            weak = ", under the threshold too" if end.score < threshold else ""
            return (
                f"saw it, but its box ({ours} px, {away:.0f} px off) {fault} the true {theirs} "
                f"one; it scored {score}{weak}"
            )
        case Verdict.CLASS:
            name = evidence.names[index]
            return f"boxed it, but called it {end.class_name} ({score}), not {name}"
        case Verdict.THRESHOLD:
            return f"boxed it, but scored {score}, under the threshold of {threshold:g}"
    return f"found it, with a score of {score}"


def _below(value: float, limit: float) -> str:
    """Two decimals, or more where those would round up to a limit that the value fails."""
    texts = (f"{value:.{digits}f}" for digits in range(2, 9))
    return next((text for text in texts if value >= limit or float(text) < limit), f"{value}")
