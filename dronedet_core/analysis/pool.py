"""The detections and true boxes of many frames as two flat tables, with the pairs that meet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.analysis.overlaps import Indices, Mask, Overlaps, half_covered, touching
from dronedet_core.data.dataset import Category, Frame, label_map, to_xywh
from dronedet_core.inference.detections import Detections


@dataclass(frozen=True)
class Rows:
    frames: Indices  # places in the list of frames
    places: Indices  # rows of the frame's own detections or objects
    boxes: NDArray[np.float64]
    labels: Indices  # places in `Pool.classes`
    areas: NDArray[np.float64]
    ignored: Mask  # half of it, or more, lies in the frame's ignore regions

    @classmethod
    def of(
        cls,
        frames: Sequence[Frame],
        boxes: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        areas: Sequence[np.ndarray] | None = None,
    ) -> Self:
        counts = np.array([len(each) for each in boxes])
        owners = np.repeat(np.arange(len(frames)), counts)
        xyxy = np.concatenate(boxes, dtype=float)
        ignored = (half_covered(each, f.ignored) for each, f in zip(boxes, frames, strict=True))
        return cls(
            owners,
            np.arange(len(owners)) - (counts.cumsum() - counts)[owners],
            xyxy,
            np.concatenate(labels),
            np.multiply(*to_xywh(xyxy).T[2:]) if areas is None else np.concatenate(areas),
            np.concatenate(list(ignored)),
        )

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        columns = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Pool:
    frames: Sequence[Frame]
    classes: tuple[Category, ...]  # the data's, then those that only the detector has
    by_class: bool  # false if any class may match any
    detections: Rows  # best first; ties go by image id and then by row, as in pycocotools
    scores: NDArray[np.floating]
    objects: Rows  # in the frames' order
    crowds: Rows

    @classmethod
    def of(
        cls,
        detections: Sequence[Detections],
        frames: Sequence[Frame],
        classes: Sequence[Category],
        by_class: bool | None = None,
    ) -> Self:
        """One `Detections` for each frame. By default, classes count if any name is shared."""
        class_lists = {id(found.classes): found.classes for found in detections}
        detected = {c.key: c for each in class_lists.values() for c in each}
        known = {category.key for category in classes}
        merged = (*classes, *(c for key, c in detected.items() if key not in known))
        maps = {key: label_map(each, merged) for key, each in class_lists.items()}
        labels = [maps[id(found.classes)][found.labels] for found in detections]
        rows = Rows.of(frames, [found.boxes for found in detections], labels)
        scores = np.concatenate([found.scores for found in detections])
        ids = [(isinstance(frame.id, str), frame.id) for frame in frames]
        turns = np.argsort(sorted(range(len(ids)), key=ids.__getitem__))
        order = np.lexsort((turns[rows.frames], -scores))
        objects, crowds = (
            Rows.of(frames, *zip(*((o.boxes, o.labels, o.areas) for o in kind), strict=True))
            for kind in ([f.objects for f in frames], [f.crowds for f in frames])
        )
        if by_class is None:
            by_class = not detected or not known.isdisjoint(detected)
        return cls(frames, merged, by_class, rows[order], scores[order], objects, crowds)

    @cached_property
    def truths(self) -> Rows:
        return self.objects + self.crowds

    @cached_property
    def overlaps(self) -> Overlaps:
        """Between `detections` and `truths`."""
        return overlaps_by_frame(self.detections, self.truths)

    @property
    def group_names(self) -> list[str]:
        """What is scored apart: each class, or everything as one."""
        return [category.name for category in self.classes] if self.by_class else ["any class"]

    def groups(self, rows: Rows) -> Indices:
        """Each row's place in `group_names`."""
        return rows.labels if self.by_class else np.zeros_like(rows.labels)

    def same_group(self, pairs: Overlaps) -> Mask:
        return self.groups(self.detections)[pairs.box] == self.groups(self.truths)[pairs.target]


def overlaps_by_frame(boxes: Rows, targets: Rows) -> Overlaps:
    count = min(boxes.frames.max(initial=-1), targets.frames.max(initial=-1)) + 1
    pairs = [np.zeros((2, 0), int)]
    for ours, theirs in zip(split(boxes.frames, count), split(targets.frames, count), strict=True):
        if len(ours) and len(theirs):
            box, target = touching(boxes.boxes[ours], targets.boxes[theirs])
            pairs.append(np.array([ours[box], theirs[target]]))
    return Overlaps.of(boxes.boxes, targets.boxes, *np.hstack(pairs))


def split(keys: Indices, count: int) -> list[Indices]:
    """The rows whose key is 0, those whose key is 1 and so on up to `count`, each in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count + 1)))[:count]
