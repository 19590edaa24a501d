"""Merge the detections of overlapping tiles, so that each object has one box.

Boxes of one tile are never merged with each other, which keeps close neighbours apart. Nothing here
depends on the caller's threshold, so raising it only ever removes detections.
"""

from dataclasses import dataclass, replace

import numpy as np

from dronedet_core.inference.detections import Detections
from dronedet_core.inference.tiling import Tiling

SAME_OBJECT_IOU = 0.3  # low, since a 5-pixel box that moves by 2 keeps only 0.43
LEAST_SCORE_RATIO = 0.25  # a faint guess must not stretch or join confident boxes
# As shares of the overlap.
CUT_MARGIN = 1 / 8  # a box that ends this near its tile's edge may go on beyond it
CORE_SLACK = 1 / 16  # two tiles may each put a centre on the other's side of the seam
OVERVIEW_SIDE = 1 / 2  # the overview is trusted with boxes from this size
PART_SIDE = 3 / 4  # and from this size it would have seen an object that a tile reports


@dataclass(frozen=True)
class Seams:
    tiling: Tiling
    query_tiles: np.ndarray  # (Q,) places in `tiling.tiles`
    confident: float  # the score from which the model means a box

    @property
    def regions(self) -> np.ndarray:
        return np.array([tile.region for tile in self.tiling.tiles], np.float32)

    def merge(self, found: Detections) -> Detections:
        """`found` has been clipped to its tiles. Each result keeps one member's score and query."""
        if len(self.tiling.tiles) == 1:
            return found
        tiles, overlap = self.query_tiles[found.queries], np.tile(self.tiling.overlap, 2)
        in_grid = tiles < len(self.tiling.grid)
        regions, cores = self.regions[tiles], np.array([t.core for t in self.tiling.tiles])[tiles]
        inner = regions != (0, 0, *self.tiling.image_size)
        cut = (inner & (np.abs(found.boxes - regions) <= CUT_MARGIN * overlap)).any(1)
        centres = np.tile(found.boxes[:, :2] + found.boxes[:, 2:], 2) / 2
        owned = ((cores - centres) * (-1, -1, 1, 1) >= -CORE_SLACK * overlap).all(1) & in_grid

        groups = _group(self._pairs(found, tiles, cut), tiles)
        owners = np.flatnonzero(owned)
        owners = owners[np.argsort(-found.scores[owners], kind="stable")]
        kept = np.zeros(len(found), bool)
        kept[owners[np.unique(groups[owners], return_index=True)[1]]] = True

        hulls = found.boxes.copy()
        np.minimum.at(hulls[:, :2], groups, found.boxes[:, :2])
        np.maximum.at(hulls[:, 2:], groups, found.boxes[:, 2:])
        found = replace(found, boxes=np.where(cut[:, None], hulls[groups], found.boxes))
        return found[self._with_overview(found, kept, cut, ~in_grid)]

    def _pairs(self, found: Detections, tiles: np.ndarray, cut: np.ndarray) -> np.ndarray:
        """(n, 2) rows of two tiles that agree on the part that both see, the surest first."""
        regions = self.regions[: len(self.tiling.grid)]
        counts = np.bincount(tiles, minlength=len(regions))
        members = np.split(np.argsort(tiles, kind="stable"), np.cumsum(counts))
        pairs, sureness = [np.zeros((0, 2), int)], [np.zeros(0)]
        for first, second in np.argwhere(np.triu(_shared_area(regions, regions), 1)):
            shared = _clipped(regions[first], regions[second])
            rows, columns = (
                each[_area(_clipped(found.boxes[each], shared)) > 0]
                for each in (members[first], members[second])
            )
            a, b = _clipped(found.boxes[rows], shared), _clipped(found.boxes[columns], shared)
            common, area_a, area_b = _shared_area(a, b), _area(a)[:, None], _area(b)
            iou = common / (area_a + area_b - common)
            # Two pieces of one object can differ in breadth: a body on one side, an arm beyond.
            pieces = cut[rows, None] & cut[columns] & (common >= np.minimum(area_a, area_b) / 2)
            weaker = np.minimum(found.scores[rows, None], found.scores[columns])
            stronger = np.maximum(found.scores[rows, None], found.scores[columns])
            alike = ((iou >= SAME_OBJECT_IOU) | pieces) & (weaker >= LEAST_SCORE_RATIO * stronger)
            row, column = np.nonzero(alike)
            pairs.append(np.stack([rows[row], columns[column]], 1))
            sureness.append((iou * weaker)[alike])
        return np.concatenate(pairs)[np.argsort(-np.concatenate(sureness), kind="stable")]

    def _with_overview(
        self, found: Detections, kept: np.ndarray, cut: np.ndarray, overview: np.ndarray
    ) -> np.ndarray:
        """Add the overview's large boxes, and drop what the tiles saw of those objects' parts."""
        if not overview.any():
            return kept
        boxes, scores, areas = found.boxes, found.scores, _area(found.boxes)
        sides = ((boxes[:, 2:] - boxes[:, :2]) / self.tiling.overlap).max(1)
        from_tiles, added = kept.copy(), np.zeros_like(kept)
        may_be_part = sides >= PART_SIDE
        large = np.flatnonzero(overview & (sides >= OVERVIEW_SIDE))
        for row in large[np.argsort(-scores[large], kind="stable")]:
            common = _shared_area(boxes[row, None], boxes)[0]
            same = common >= (areas[row] + areas - common) / 2
            if scores[row] >= self.confident:
                from_tiles &= ~(may_be_part & (common >= 0.7 * areas) & (cut | ~same))
            better = from_tiles & same & (scores > scores[row])
            may_be_part &= ~better
            if not better.any():
                added[row] = True
                from_tiles &= ~same
        return from_tiles | added


def _group(pairs: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Join pairs in turn, unless a group would hold two rows of one tile. -> each row's group."""
    groups = list(range(len(tiles)))
    members: dict[int, dict[int, int]] = {}  # group -> tile -> row
    for pair in pairs.tolist():
        first, second = (groups[row] for row in pair)
        a, b = (members.setdefault(group, {tiles[group]: group}) for group in (first, second))
        if a.keys().isdisjoint(b):
            a.update(members.pop(second))
            for row in b.values():
                groups[row] = first
    return np.array(groups, int)


def _clipped(boxes: np.ndarray, region: np.ndarray) -> np.ndarray:
    return boxes.clip(np.tile(region[:2], 2), np.tile(region[2:], 2))


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:  # (N, 4), (M, 4) -> (N, M)
    width, height = (
        np.minimum(a[:, None, axis + 2], b[:, axis + 2]) - np.maximum(a[:, None, axis], b[:, axis])
        for axis in (0, 1)
    )
    return width.clip(0) * height.clip(0)
