"""What became of each true object in a trace: small enough to keep, and true at any threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self, get_args

import numpy as np

from dronedet_core.analysis.contrast import local_contrast
from dronedet_core.analysis.matching import Assignment, Rule
from dronedet_core.analysis.overlaps import Indices, Mask, Overlaps, touching
from dronedet_core.analysis.pool import Pool
from dronedet_core.data.dataset import Category, Frame, label_map
from dronedet_core.inference.trace import CellMap, Trace

NEAR_IOU = 0.1  # as in TIDE: a box that overlaps less is not about this object...
LEAST_AREA_RATIO = 0.02  # ...unless it is centred in it, and not of a wholly different size
LEAVER_WEIGHT = 0.1  # a query that left must be ten times as sure as any that stayed


class Verdict(StrEnum):
    """In the order of the model's stages."""

    NO_QUERY = "no query chosen"
    DRIFTED = "query drifted off"
    NEIGHBOUR = "went to a neighbour"
    BOX = "box differs"
    CLASS = "wrong class"
    THRESHOLD = "under the threshold"
    FOUND = "found"


@dataclass(frozen=True)
class Fates:
    """Under one rule, for each object."""

    found_at: np.ndarray  # the highest threshold that finds it, or minus infinity
    finders: Indices  # the query that does so, or -1
    leads: Indices  # the strongest query that was about it, or -1
    losses: tuple[Verdict, ...]  # what became of that one


@dataclass(frozen=True)
class Paths:
    """A few queries' opinions, as proposed and after each decoder layer."""

    queries: Indices  # (M,) sorted
    boxes: np.ndarray  # (M, stages, 4) xyxy
    scores: np.ndarray  # (M, stages)
    labels: Indices  # (M, stages) places in `classes`
    classes: tuple[Category, ...]


@dataclass(frozen=True)
class Evidence:
    """Row n is about the frame's object n."""

    boxes: np.ndarray  # (N, 4) xyxy
    names: tuple[str, ...]
    unknown: Mask  # classes count, and the model lacks this one
    contrasts: np.ndarray
    token_scores: np.ndarray  # of the best token on it
    token_ranks: Indices  # from 1, among `token_count`
    outshone: Mask  # a token next to that one scored higher
    token_count: int
    query_count: int
    layers_survived: Indices  # by the token on it that lasted longest...
    encoder_layers: int  # ...out of these. 0 if the encoder drops no tokens
    fates: dict[Rule, Fates]
    paths: Paths

    @classmethod
    def of(cls, trace: Trace, frame: Frame, classes: Sequence[Category]) -> Self:
        """The trace's own threshold plays no part."""
        boxes = frame.objects.boxes
        # An object smaller than a cell still has a token.
        cell = np.min([level.cell_size for level in trace.token_scores], axis=0)
        half = np.maximum(boxes[:, 2:] - boxes[:, :2], cell) / 2
        reach = np.hstack([_centres(boxes) - half, _centres(boxes) + half])

        found = trace.layers[-1].result.detections(0)
        pool = Pool.of([found], [frame], classes)
        queries, starts = found.queries[pool.detections.places], _starts(trace, reach)
        fates = {rule: _fates(trace, pool, queries, starts, rule) for rule in get_args(Rule)}

        every_score = np.sort(np.concatenate([m.values.ravel() for m in trace.token_scores]))
        scores, outshone = _best_tokens(trace.token_scores, reach)
        survived = np.zeros(len(boxes), np.int64)
        if trace.filtered:
            token, target = touching(np.tile(trace.filtered.points, 2), reach)
            np.maximum.at(survived, target, trace.filtered.layers_survived[token])
        return cls(
            boxes,
            names=tuple(classes[label].name for label in frame.objects.labels),
            unknown=pool.by_class & (label_map(classes, found.classes)[frame.objects.labels] < 0),
            contrasts=local_contrast(trace.pixels, boxes),
            token_scores=scores,
            token_ranks=1 + len(every_score) - np.searchsorted(every_score, scores, "right"),
            outshone=outshone,
            token_count=len(every_score),
            query_count=len(trace.query_points),
            layers_survived=survived,
            encoder_layers=len(trace.filtered.samples) if trace.filtered else 0,
            fates=fates,
            paths=paths_of(trace, [q for f in fates.values() for q in (f.finders, f.leads)]),
        )

    def verdicts(self, threshold: float, rule: Rule = "iou") -> list[Verdict]:
        """One for each object. It is FOUND exactly where `match` does not say missed."""
        fates = self.fates[rule]
        pairs = zip(fates.found_at >= threshold, fates.losses, strict=True)
        return [Verdict.FOUND if found else loss for found, loss in pairs]


def _starts(trace: Trace, reach: np.ndarray) -> Overlaps:
    """Each query with each object that its token, or the centre of its proposal, lies on."""
    proposals = trace.proposals.boxes
    points = np.vstack([trace.query_points, _centres(proposals)])
    point, target = touching(np.tile(points, 2), reach)
    query = point % len(proposals)
    ours, theirs = ((b[:, 2:] - b[:, :2]).prod(1) for b in (proposals[query], reach[target]))
    alike = np.minimum(ours, theirs) >= LEAST_AREA_RATIO * np.maximum(ours, theirs)
    return Overlaps.of(proposals, reach, query[alike], target[alike])


def _fates(trace: Trace, pool: Pool, queries: Indices, starts: Overlaps, rule: Rule) -> Fates:
    """`queries` has the query behind each of the pool's detections."""
    final, count = trace.layers[-1].result, len(pool.objects)
    matched = Assignment.of(pool, rule)
    ends = pool.overlaps[pool.overlaps.target < count]
    ends = ends[(ends.iou >= np.where(ends.centred, LEAST_AREA_RATIO, NEAR_IOU)) | _fit(ends, rule)]
    fits = _fit(ends, rule)

    # The object that each query was about at first, and at last: the one it took, or fits best.
    first, last = np.full((2, len(final.boxes)), -1)
    order = np.argsort(starts.iou)
    first[starts.box[order]] = starts.target[order]
    order = np.lexsort((ends.iou, fits))
    last[queries[ends.box[order]]] = ends.target[order]
    last[queries[matched.hits]] = matched.taken[matched.hits]

    scores = final.probabilities.max(1)
    unreported = np.isin(np.arange(len(scores)), queries, invert=True)
    best = [(-1.0, 0.0, -1, Verdict.NO_QUERY)] * count

    def consider(query: int, target: int, weight: float, loss: Verdict) -> None:
        if (strength := (weight * scores[query], scores[query])) > best[target][:2]:
            best[target] = (*strength, query, loss)

    rows = zip(queries[ends.box], ends.target, fits, pool.same_group(ends), strict=True)
    for query, target, fit, same_class in rows:
        if last[query] == target:
            loss = Verdict.BOX if not fit else Verdict.THRESHOLD if same_class else Verdict.CLASS
            consider(query, target, 1, loss)
        elif fit:
            consider(query, target, LEAVER_WEIGHT, Verdict.NEIGHBOUR)
    for query, target in zip(starts.box, starts.target, strict=True):
        if last[query] != target:
            # Where tiles meet, a query that stayed may have been merged into another's box.
            merged = unreported[query] and _holds(pool.objects.boxes[target], final.boxes[query])
            weight = LEAVER_WEIGHT * (first[query] == target and not unreported[query])
            loss = Verdict.NEIGHBOUR if last[query] >= 0 or merged else Verdict.DRIFTED
            consider(query, target, weight, loss)

    leads = np.array([row[2] for row in best], np.int64)
    finders = np.append(queries, -1)[matched.takers]
    return Fates(matched.found_at, finders, leads, tuple(row[3] for row in best))


def _best_tokens(levels: list[CellMap], reach: np.ndarray) -> tuple[np.ndarray, Mask]:
    """The best score of the cells centred in each box, and whether a cell next to it beats it."""
    scores, outshone = np.zeros(len(reach), np.float32), np.zeros(len(reach), bool)
    for level in levels:
        cells = reach / np.tile(level.cell_size, 2) - 0.5
        spans = np.hstack([np.ceil(cells[:, :2]), np.floor(cells[:, 2:]) + 1]).clip(0).astype(int)
        for row, (left, top, right, bottom) in enumerate(spans.tolist()):
            patch = level.values[top:bottom, left:right]
            if patch.size and (score := patch.max()) > scores[row]:
                down, across = divmod(int(patch.argmax()), patch.shape[1])
                y, x = top + down, left + across
                around = level.values[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
                scores[row], outshone[row] = score, around.max() > score
    return scores, outshone


def paths_of(trace: Trace, involved: list[Indices]) -> Paths:
    queries = np.setdiff1d(np.concatenate(involved), -1)
    stages = [trace.proposals, *(layer.result for layer in trace.layers)]
    boxes = np.stack([stage.boxes[queries] for stage in stages], 1)
    chances = np.stack([stage.probabilities[queries] for stage in stages], 1)
    return Paths(queries, boxes, chances.max(-1), chances.argmax(-1), trace.proposals.classes)


def _fit(pairs: Overlaps, rule: Rule) -> Mask:
    return pairs.iou >= 0.5 if rule == "iou" else pairs.centred


def _centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def _holds(outer: np.ndarray, box: np.ndarray) -> bool:
    return bool(((outer[:2] <= _centres(box)) & (_centres(box) <= outer[2:])).all())
