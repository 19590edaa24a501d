"""Frames as training sees them: decoded when first needed, made no larger than needed, and kept."""

import logging
from collections.abc import Iterator

import numpy as np
from cachetools import LRUCache
from PIL import Image

from dronedet_core.data.dataset import Dataset, Frame, Objects
from dronedet_core.data.images import Pixels, to_grey
from dronedet_core.errors import InputError

log = logging.getLogger(__name__)

CACHE_BYTES, CACHE_FRAMES = 2**30, 2500  # decoding a frame costs far more than cropping it
MOST_NAMED = 20


def mostly_unreadable(dataset: Dataset, example: str) -> InputError:
    return InputError(f"Most images of {dataset.name} cannot be read: {example}")


def sample_pixels(dataset: Dataset, count: int) -> Iterator[Pixels]:
    """Evenly spaced images, which show at once a set that cannot be read."""
    frames, problems = dataset.spread(count).frames, []
    for frame in frames:
        try:
            yield frame.read()
        except InputError as error:
            problems.append(str(error))
    if 2 * len(problems) > len(frames):
        raise mostly_unreadable(dataset, problems[0])


class Reader:
    """Reads a set's images. One that fails is named once, and stops nothing unless most do."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._failed: set[int] = set()
        problems = [frame.problem for frame in dataset.frames if frame.problem]
        if 2 * len(problems) > len(dataset.frames):
            raise mostly_unreadable(dataset, problems[0])
        for index, frame in enumerate(dataset.frames):
            if frame.problem:
                self._skip(index, frame.problem)

    def __call__(self, index: int) -> Pixels | None:
        if index not in self._failed:
            try:
                return self.dataset.frames[index].read()
            except InputError as error:
                self._skip(index, str(error))
        return None

    def _skip(self, index: int, problem: str) -> None:
        self._failed.add(index)
        if 2 * len(self._failed) > len(self.dataset.frames):
            raise mostly_unreadable(self.dataset, problem)
        if len(self._failed) <= MOST_NAMED:
            log.warning(f"Skipped: {problem}")
        elif len(self._failed) == MOST_NAMED + 1:
            log.warning(f"More images of {self.dataset.name} are skipped, and not named here.")


class FrameStore:
    """`copies` is the number of worker processes that will each hold one of these."""

    def __init__(self, reader: Reader, grey: bool, copies: int = 1) -> None:
        self.reader, self.grey = reader, grey
        self._cache: LRUCache[int, Pixels] = LRUCache(CACHE_BYTES // copies, _cost)

    def get(self, index: int, reduction: int) -> tuple[Pixels, Objects] | None:
        """A frame and its objects, `reduction` times smaller; None if it cannot be read."""
        frame, pixels = self.reader.dataset.frames[index], self._cache.get(index)
        if pixels is None:
            if (pixels := self.reader(index)) is None:
                return None
            pixels = without_unlabelled(to_grey(pixels) if self.grey else pixels, frame)
            self._cache[index] = pixels = _reduced(pixels, reduction)
        return pixels, Objects.of(frame.objects.boxes / reduction, frame.objects.labels)


def without_unlabelled(pixels: Pixels, frame: Frame) -> Pixels:
    """Paint out ignore regions and crowds, or the objects in them would be taught as background.

    Each takes the shade around it, since its own mean could still look like a small hot object.
    Labelled objects keep their pixels.
    """
    regions = np.vstack([frame.ignored, frame.crowds.boxes])
    if not len(regions):
        return pixels
    painted = pixels.copy()
    for region in regions:
        if (wider := pixels[_span(region, margin=2)]).size:
            rim = np.vstack([wider[0], wider[-1], wider[:, 0], wider[:, -1]])
            painted[_span(region)] = np.median(rim, axis=0)
    for box in frame.objects.boxes:
        painted[_span(box)] = pixels[_span(box)]
    return painted


def _span(xyxy: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    corners = np.hstack([np.floor(xyxy[:2]) - margin, np.ceil(xyxy[2:]) + margin])
    left, top, right, bottom = corners.clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


def _reduced(pixels: Pixels, reduction: int) -> Pixels:
    if reduction == 1:
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(np.array(image.reduce(reduction)))


def _cost(pixels: Pixels) -> int:
    """A least cost for each frame bounds their number too."""
    return max(pixels.nbytes, CACHE_BYTES // CACHE_FRAMES)
