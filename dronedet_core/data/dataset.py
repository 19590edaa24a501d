"""The one form that labelled data takes in memory, whatever it was read from."""

import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.images import ImageFile, Pixels, read_raw
from dronedet_core.data.reading import Reading
from dronedet_core.errors import InputError
from dronedet_core.settings import Settings

log = logging.getLogger(__name__)


class Category(Settings):
    """A class, with the id that its data set gave it. A *label* is its place in a list of these."""

    id: int | str
    name: str

    @property
    def key(self) -> str:
        """What classes are matched by: "OtherVehicle" and "other-vehicle" are one."""
        plain = unicodedata.normalize("NFKC", self.name).casefold()
        return "".join(filter(str.isalnum, plain)) or self.name


def label_map(source: Sequence[Category], target: Sequence[Category]) -> NDArray[np.int64]:
    """For each class of `source`, the label of its namesake in `target`, or -1."""
    labels = {category.key: label for label, category in enumerate(target)}
    return np.array([labels.get(category.key, -1) for category in source], np.int64)


def check_classes(detected: Sequence[Category], dataset: "Dataset") -> None:
    """Refuse to score classes that never meet, and name those that only one side has."""
    known = label_map(dataset.classes, detected) >= 0
    ours, theirs = (", ".join(c.name for c in side[:8]) for side in (detected, dataset.classes))
    if detected and not known.any():
        raise InputError(f"The detector's classes ({ours}) are not the data's ({theirs}).")
    present = np.unique(np.concatenate([frame.objects.labels for frame in dataset.frames]))
    if lost := [dataset.classes[label].name for label in present if not known[label]]:
        log.warning(f"{', '.join(lost)} will score 0: not among the detector's classes ({ours}).")
    keys = {category.key for category in dataset.classes}
    if extra := [category.name for category in detected if category.key not in keys]:
        shown = ", ".join(extra[:8]) + (", ..." if extra[8:] else "")
        log.warning(f"Detections of {shown} are not scored: not among the data's ({theirs}).")


def to_xywh(xyxy: np.ndarray) -> np.ndarray:
    """Corners (N, 4) -> COCO's left, top, width and height."""
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], dtype=float)
    return xywh.round(9)  # back to a file's own decimals, which decide an IoU of exactly 0.75


@dataclass(frozen=True, slots=True)
class Objects:
    boxes: NDArray[np.float64]  # (N, 4) xyxy pixels
    labels: NDArray[np.int64]  # (N,)
    areas: NDArray[np.float64]  # (N,) what size bins go by; COCO gives the mask's

    @classmethod
    def of(cls, boxes: Sequence | np.ndarray = (), labels: Sequence | np.ndarray = ()) -> Self:
        xyxy = np.asarray(boxes, np.float64).reshape(-1, 4)
        return cls(xyxy, np.asarray(labels, np.int64), (xyxy[:, 2:] - xyxy[:, :2]).prod(1))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[rows], self.labels[rows], self.areas[rows])


NO_OBJECTS = Objects.of()  # shared, since most frames of a long video have no crowd or region


class PixelSource(Protocol):
    def __call__(self, reading: Reading = ...) -> Pixels: ...


@dataclass(frozen=True, slots=True)
class Frame:
    id: int | str
    name: str
    width: int
    height: int
    read: PixelSource  # pixels are read only when asked for
    objects: Objects
    crowds: Objects = field(default_factory=lambda: NO_OBJECTS)  # excuse their own class
    problem: str | None = None  # why the image cannot be read, if its header already shows that
    # (N, 4) xyxy: nobody labelled what is in these, so a detection of any class is excused.
    ignored: NDArray[np.float64] = field(default_factory=lambda: NO_OBJECTS.boxes)
    clip: str | None = None  # the video or sequence that it comes from
    origin: tuple[int, int] = (0, 0)  # its left and top in the file, if a border is cropped off
    time: float | None = None  # seconds into its clip, if that states its timing

    def read_raw(self) -> np.ndarray | None:
        """Its values at full depth; None unless it is a whole image file, unchanged."""
        return read_raw(self.read.path) if isinstance(self.read, ImageFile) else None


@dataclass(frozen=True)
class Note:
    """One kind of thing that a reader mended or left out."""

    what: str
    count: int
    example: str  # a file where it happened

    def __str__(self) -> str:
        return f"{self.what}: {self.count:,} (such as {self.example})"


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: tuple[Category, ...]
    frames: Sequence[Frame]
    simulated: bool = False
    notes: tuple[Note, ...] = ()
    format: str = "coco"
    held_out: bool = False  # a val split that was made, since the set has none

    def read_as(self, reading: Reading) -> Self:
        """The same frames, with another polarity or window."""
        frames = (replace(f, read=partial(f.read, reading=reading)) for f in self.frames)
        return replace(self, frames=tuple(frames))

    def spread(self, count: int) -> Self:
        """At most `count` frames, evenly spaced."""
        chosen = spread_indices(len(self.frames), count)
        return replace(self, frames=tuple(self.frames[index] for index in chosen))


def spread_indices(total: int, count: int) -> list[int]:
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()
