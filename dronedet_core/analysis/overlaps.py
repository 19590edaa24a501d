"""Which boxes meet, and by how much. Boxes are xyxy."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.dataset import to_xywh

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Overlaps:
    """One row for each pair of a box and a target that touch."""

    box: Indices
    target: Indices
    iou: NDArray[np.float64]
    within: NDArray[np.float64]  # the share of the box that lies in the target
    centred: Mask  # the box's centre lies in the target
    distance: NDArray[np.float64]  # between their centres

    @classmethod
    def of(cls, boxes: np.ndarray, targets: np.ndarray, box: Indices, target: Indices) -> Self:
        # The same arithmetic as pycocotools, so that an IoU on a threshold falls on the same side.
        (at, size), (target_at, target_size) = (
            np.hsplit(to_xywh(xyxy), 2) for xyxy in (boxes[box], targets[target])
        )
        target_end = target_at + target_size
        shared = _area((np.minimum(at + size, target_end) - np.maximum(at, target_at)).clip(0))
        area, centre = _area(size), at + size / 2
        inside = (target_at <= centre) & (centre <= target_end)
        return cls(
            box,
            target,
            iou=shared / np.where(shared > 0, area + _area(target_size) - shared, 1),
            within=shared / np.where(shared > 0, area, 1),
            centred=inside[:, 0] & inside[:, 1],
            distance=np.hypot(*(target_at + target_size / 2 - centre).T),
        )

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


def touching(boxes: np.ndarray, targets: np.ndarray) -> tuple[Indices, Indices]:
    """The rows of each box and target that touch. A sweep from left to right spares most pairs."""
    order = np.argsort(targets[:, 0])
    left, top, right, bottom = targets[order].T
    first = np.searchsorted(np.maximum.accumulate(right), boxes[:, 0])
    counts = np.maximum(np.searchsorted(left, boxes[:, 2], "right") - first, 0)
    box = np.repeat(np.arange(len(boxes)), counts)
    target = np.arange(len(box)) + (first + counts - counts.cumsum())[box]
    level = (top[target] <= boxes[box, 3]) & (bottom[target] >= boxes[box, 1])
    touch = level & (right[target] >= boxes[box, 0])
    return box[touch], order[target[touch]]


def half_covered(boxes: np.ndarray, regions: np.ndarray) -> Mask:
    """Whether half of each box's area, or more, lies in the union of `regions`."""
    if not len(regions):
        return np.zeros(len(boxes), bool)

    def cut(axis: int) -> tuple[np.ndarray, np.ndarray]:
        """How much of each box, and of each region, lies between each two region edges."""
        edges = np.unique(regions[:, axis::2])
        of_boxes, of_regions = (
            np.diff(edges.clip(xyxy[:, axis, None], xyxy[:, axis + 2, None]))
            for xyxy in (boxes, regions)
        )
        return of_boxes, of_regions

    (widths, region_widths), (heights, region_heights) = cut(0), cut(1)
    cells = region_widths.T @ region_heights > 0
    covered = (widths @ cells * heights).sum(1)
    return (covered > 0) & (2 * covered >= _area(boxes[:, 2:] - boxes[:, :2]))


def _area(size: np.ndarray) -> np.ndarray:
    return size[:, 0] * size[:, 1]
