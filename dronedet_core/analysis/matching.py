"""Pair detections with true objects: found, false or missed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask

from dronedet_core.data.dataset import Category, Dataset, Frame, label_map, to_xywh
from dronedet_core.inference.detections import Detections

# "iou": the boxes overlap by half, as in AP50. "centre": the detection's centre is in the true box,
# which forgives data sets for drawing tiny boxes differently.
Rule = Literal["iou", "centre"]


@dataclass(frozen=True)
class Matches:
    found: NDArray[np.bool_]  # for each detection: it took an object
    false: NDArray[np.bool_]  # for each detection: it took none, and lies in no crowd
    missed: NDArray[np.bool_]  # for each object
    by_class: bool  # false if no class name is shared, in which case any class may match any


def match(
    found: Detections, frame: Frame, classes: Sequence[Category], rule: Rule = "iou"
) -> Matches:
    """Best score first, each detection takes the best-fitting free object of its class.

    So raising a threshold never changes what the remaining detections took.
    """
    labels = label_map(found.classes, classes)
    by_class = bool((labels >= 0).any())
    fit = _fit(found.boxes, frame.objects.boxes, rule)
    in_crowd = _overlap(found.boxes, frame.crowds.boxes, crowd=True) >= 0.5
    if by_class:
        fit *= labels[found.labels, None] == frame.objects.labels
        in_crowd &= labels[found.labels, None] == frame.crowds.labels

    took, missed = np.zeros(len(found), bool), np.ones(len(frame.objects), bool)
    order = np.argsort(-found.scores, kind="stable")
    for row in order[fit[order].any(axis=1)]:
        if (free := fit[row] * missed).any():
            took[row], missed[free.argmax()] = True, False
    return Matches(took, ~took & ~in_crowd.any(1), missed, by_class)


def best_threshold(detections: Sequence[Detections], dataset: Dataset) -> float | None:
    """The threshold with the best F1 by IoU, to 0.01, or None if nothing was found."""
    hits, false = [], []
    for found, frame in zip(detections, dataset.frames, strict=True):
        matches = match(found, frame, dataset.classes)
        hits.append(found.scores[matches.found])
        false.append(found.scores[matches.false])
    thresholds = np.arange(1, 100) / 100
    hit_count, false_count = (
        len(scores) - np.searchsorted(scores, thresholds)
        for scores in (np.sort(np.concatenate(hits)), np.sort(np.concatenate(false)))
    )
    if not hit_count.any():
        return None
    objects = sum(len(frame.objects) for frame in dataset.frames)
    f1 = 2 * hit_count / (hit_count + false_count + objects)
    best = thresholds[f1 == f1.max()]
    return float(best[len(best) // 2])


def _fit(boxes: np.ndarray, truths: np.ndarray, rule: Rule) -> np.ndarray:
    """(detections, objects): 0 where the rule forbids the pair, and higher for better pairs."""
    if rule == "iou":
        overlap = _overlap(boxes, truths)
        return overlap * (overlap >= 0.5)
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    inside = ((truths[:, :2] <= centres) & (centres <= truths[:, 2:])).all(-1)
    return inside / (1 + np.linalg.norm(centres - (truths[:, :2] + truths[:, 2:]) / 2, axis=-1))


def _overlap(boxes: np.ndarray, truths: np.ndarray, crowd: bool = False) -> np.ndarray:
    overlap = mask.iou(to_xywh(boxes), to_xywh(truths), [crowd] * len(truths))
    return np.reshape(overlap, (len(boxes), len(truths)))
