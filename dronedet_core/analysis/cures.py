"""Cheap remedies for a miss: show the model the same frame another way, and see what it finds."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self, get_args

import numpy as np
from scipy.ndimage import uniform_filter

from dronedet_core.analysis.matching import Assignment, Rule
from dronedet_core.analysis.overlaps import Mask, touching
from dronedet_core.analysis.pool import Pool
from dronedet_core.data.dataset import Category, Frame
from dronedet_core.data.images import Pixels
from dronedet_core.data.reading import Polarity
from dronedet_core.data.stretch import fit_window, is_deep
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.tiling import OVERLAP, plan_tiles

SURROUND = 65  # pixels: the side of the square that a local stretch goes by
GREY, SPREAD = 100, 12  # the mean and standard deviation that it gives each such square
MOST_GAIN = 8  # for 8-bit pixels, which hold little but rounding below that

# Pooled gates and the share of tokens kept depend on all that a model sees, so a crop's scores and
# boxes differ a little from the frame's. A crop settles only cases that are further off than this.
SCORE_DOUBT, IOU_DOUBT = 0.12, 0.08
MOST_IN_CROP = 16  # objects: a crop has few queries


class Cure(StrEnum):
    POLARITY = "the other polarity"
    STRETCH = "another stretch"
    SCALE = "twice the scale"


@dataclass(frozen=True)
class Attempt:
    cure: Cure
    found: bool
    score: float | None  # of the detection that matched, even if under the threshold


@dataclass(frozen=True)
class Cures:
    """What each cure does for every object of a frame. It holds at any threshold."""

    found_at: dict[Rule, dict[Cure, np.ndarray]]  # (N,) scores; minus infinity if never found

    @classmethod
    def of(
        cls,
        detector: Detector,
        frame: Frame,
        classes: Sequence[Category],
        *,
        raw: np.ndarray | None = None,
        polarity: Polarity = "white-hot",
    ) -> Self:
        """`raw` is the frame at full depth, from `read_raw`, and `polarity` is that of `raw`."""
        pixels, whole = frame.read(), (0, 0, frame.width, frame.height)
        found_at: dict[Rule, dict[Cure, np.ndarray]] = {rule: {} for rule in get_args(Rule)}
        for cure in Cure:
            model = _doubled(detector, frame) if cure is Cure.SCALE else detector
            found = model.predict(_shown(cure, whole, pixels, raw, polarity), 0)
            pool = Pool.of([found], [frame], classes)
            for rule, scores in found_at.items():
                scores[cure] = Assignment.of(pool, rule).found_at
        return cls(found_at)

    def finds(self, threshold: float, rule: Rule = "iou") -> dict[Cure, Mask]:
        """Of all the frame's objects, including those that needed no cure."""
        return {cure: scores >= threshold for cure, scores in self.found_at[rule].items()}

    def attempts(self, index: int, threshold: float, rule: Rule = "iou") -> list[Attempt]:
        return [_attempt(c, scores[index], threshold) for c, scores in self.found_at[rule].items()]


def try_cures(
    detector: Detector,
    frame: Frame,
    classes: Sequence[Category],
    index: int,
    threshold: float,
    rule: Rule = "iou",
    *,
    raw: np.ndarray | None = None,
    polarity: Polarity = "white-hot",
) -> list[Attempt]:
    """`Cures` for object `index` alone, and quicker: a crop is tried first, then frame or tile."""
    pixels, box = frame.read(), frame.objects.boxes[index]
    tiling = plan_tiles((frame.width, frame.height), detector.header.preprocessing)
    tile = next(tile.region for tile in tiling.grid if tile.owns((box[:2] + box[2:]) / 2))
    if (box[:2] < tile[:2]).any() or (box[2:] > tile[2:]).any():
        tile = (0, 0, frame.width, frame.height)

    attempts = []
    for cure in Cure:
        model = _doubled(detector, frame) if cure is Cure.SCALE else detector
        for region in (*_crop(model, frame, box), tile):
            found = model.predict(_shown(cure, region, pixels, raw, polarity), 0)
            found = replace(found, boxes=found.boxes + np.array(region[:2] * 2, np.float32))
            pool = Pool.of([found], [frame], classes)
            ious = [0.5 - IOU_DOUBT, 0.5, 0.5 + IOU_DOUBT]
            lenient, score, strict = (
                each.found_at[index] for each in Assignment.at_each(pool, pool.overlaps, rule, ious)
            )
            if max(lenient, score, 0) < threshold - SCORE_DOUBT:
                break
            if min(strict, score) >= threshold + SCORE_DOUBT:
                break
        attempts.append(_attempt(cure, score, threshold))
    return attempts


def local_stretch(values: np.ndarray) -> Pixels:
    """Give every neighbourhood of white-hot values (H, W, C) the same brightness and contrast."""
    most_gain = float(MOST_GAIN)
    if is_deep(values):
        low, high = fit_window(values)
        values = np.fmax(values.astype(float) - low, 0).clip(max=high - low)
        most_gain *= 2**16 / (high - low or 1)
    detail = values - uniform_filter(values.astype(np.float32), (SURROUND, SURROUND, 1))
    variance = uniform_filter(np.square(detail).mean(2), SURROUND).clip(0)
    gain = SPREAD / np.maximum(np.sqrt(variance), SPREAD / most_gain)
    return (GREY + detail * gain[..., None]).clip(0, 255).round().astype(np.uint8)


def _shown(
    cure: Cure, region: tuple[int, ...], pixels: Pixels, raw: np.ndarray | None, polarity: Polarity
) -> Pixels:
    left, top, right, bottom = region
    if cure is not Cure.STRETCH:
        part = pixels[top:bottom, left:right]
        return 255 - part if cure is Cure.POLARITY else part
    x, y = max(left - SURROUND, 0), max(top - SURROUND, 0)  # so that a crop gets the frame's values
    values = raw if raw is not None and is_deep(raw) else pixels
    part = values[y : bottom + SURROUND, x : right + SURROUND]
    if values is raw and is_deep(raw) and polarity == "black-hot":
        part = ~part if part.dtype.kind in "bu" else -part
    return local_stretch(part)[top - y : bottom - y, left - x : right - x]


def _doubled(detector: Detector, frame: Frame) -> Detector:
    """The same model and lock, with objects twice as large in its input."""
    usual = detector.header.preprocessing
    change: dict[str, object] = {"scale": 2 * usual.scale}
    if usual.size:  # it would shrink an enlarged image again, so it gets tiles of half the side
        width, height = plan_tiles((frame.width, frame.height), usual).grid[0].region[2:]
        change = {"frame_size": (math.ceil(width / 2), math.ceil(height / 2))}
    doubled = copy.copy(detector)
    doubled.header = detector.header.model_copy(
        update={"preprocessing": usual.model_copy(update=change)}
    )
    return doubled


def _crop(detector: Detector, frame: Frame, box: np.ndarray) -> list[tuple[int, ...]]:
    """Whole attention windows around `box`, if the model can read them and they save time."""
    preprocessing = detector.header.preprocessing
    if preprocessing.size or not detector.header.config.any_size:
        return []
    window = OVERLAP / preprocessing.scale
    corners = np.append(np.floor(box[:2] / window - 0.5), np.ceil(box[2:] / window + 0.5))
    region = (corners * window).round().clip(0, [frame.width, frame.height] * 2).astype(int)
    crowded = len(touching(frame.objects.boxes, region[None])[0]) > MOST_IN_CROP
    large = np.prod(region[2:] - region[:2]) > frame.width * frame.height / 2
    return [] if crowded or large else [tuple(region.tolist())]


def _attempt(cure: Cure, score: np.floating, threshold: float) -> Attempt:
    return Attempt(cure, bool(score >= threshold), float(score) if score >= 0 else None)
