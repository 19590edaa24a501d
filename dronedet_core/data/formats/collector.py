"""Where every format's boxes become a `Dataset`: clipped, dropped and counted in one way."""

import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from dronedet_core.data.dataset import (
    NO_OBJECTS,
    Category,
    Dataset,
    Frame,
    Note,
    Objects,
    PixelSource,
)
from dronedet_core.data.images import ImageFile, image_size
from dronedet_core.errors import InputError

Size = tuple[int, int]
Splits = dict[str, Callable[[], Dataset]]  # each split is read only if it is wanted


class Kind(IntEnum):
    OBJECT = 0
    CROWD = 1  # excuses detections of its own class
    REGION = 2  # excuses detections of any class


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    category: int | str  # an id, as the format gives it
    kind: Kind = Kind.OBJECT
    area: float = 0.0  # where the format states one


def enclosing(xy: list[float], category: int | str, kind: Kind = Kind.OBJECT) -> Box:
    """The upright box around a polygon's x1, y1, x2, y2 and so on."""
    return Box(min(xy[::2]), min(xy[1::2]), max(xy[::2]), max(xy[1::2]), category, kind)


@dataclass(slots=True)
class Picture:
    """A frame before its boxes are checked."""

    id: int | str
    name: str
    size: Size
    read: PixelSource
    clip: str | None = None
    problem: str | None = None
    origin: tuple[int, int] = (0, 0)
    time: float | None = None

    def frame(self, objects: Objects, crowds: Objects, regions: Objects) -> Frame:
        return Frame(
            self.id, self.name, *self.size, self.read, objects, crowds, self.problem,
            regions.boxes, self.clip, self.origin, self.time,
        )  # fmt: skip


class Notes:
    """Counts of what was mended or left out, each with the first file where it happened."""

    def __init__(self, earlier: Iterable[Note] = ()) -> None:
        self._notes: dict[str, Note] = {}
        for note in earlier:
            self.add(note.what, note.example, note.count)

    def add(self, what: str, example: object, count: int = 1) -> None:
        if count:
            first = self._notes.get(what) or Note(what, 0, str(example))
            self._notes[what] = Note(what, first.count + count, first.example)

    def all(self) -> tuple[Note, ...]:
        return tuple(self._notes.values())


class Collector:
    """Gathers one split. Boxes wait in one flat table, so that checking them is one pass."""

    def __init__(self, format: str, source: Path, notes: Iterable[Note] = ()) -> None:
        self.format, self.source, self.notes = format, source, Notes(notes)
        self._classes: dict[str, tuple[int, Category]] = {}
        self._labels: dict[int | str, int] = {}
        self._pictures: list[Picture] = []
        self._table = array("d")

    def use(self, categories: Iterable[Category]) -> None:
        """Say what the ids of the boxes that follow mean. Namesakes are one class."""
        self._labels = {}
        for given in categories:
            name = " ".join(given.name.split()) or f"class {given.id}"
            category = Category(id=given.id, name=name)
            if category.key == "dontcare":
                self._labels[category.id] = -1
                continue
            label, first = self._classes.setdefault(category.key, (len(self._classes), category))
            if _spelling(first.name) != _spelling(category.name):
                raise InputError(
                    f"{self.source} has classes {first.name!r} and {category.name!r}, which differ "
                    "only in punctuation; rename one, or give both the same name."
                )
            self.notes.add(
                "classes merged with a namesake", category.name, first.name != category.name
            )
            self._labels[category.id] = label

    def use_names(self, names: Iterable[str]) -> None:
        """For boxes that name their class: ids count from 1, in alphabetical order."""
        ordered = sorted(names, key=lambda name: (name.casefold(), name))
        self.use(Category(id=id, name=name) for id, name in enumerate(ordered, 1))
        self._labels = {name: self._labels[id] for id, name in enumerate(ordered, 1)}

    def picture(
        self, path: Path, id: int | str, name: str, stated: Size | None = None, keep: bool = False
    ) -> Picture | None:
        """An image, sized by its header. With `keep`, its stated size stands in for a lost one."""
        try:
            size = image_size(path)
        except InputError as error:
            return self.lost(id, name, stated if keep else None, str(error))
        if stated and stated != size:
            self.notes.add("images whose size differs from the stated one", name)
        return Picture(id, name, size, ImageFile(path))

    def lost(self, id: int | str, name: str, size: Size | None, problem: str) -> Picture | None:
        """An image that cannot be read. If its size is known, saved results can still be scored."""
        if not size:
            self.notes.add("images left out as missing or unreadable", problem.removesuffix("."))
            return None
        self.notes.add("images missing or unreadable", name)
        return Picture(id, name, size, partial(_refuse, problem), problem=problem)

    def add(self, picture: Picture, boxes: Iterable[Box]) -> None:
        for box in boxes:
            label = -1 if box.kind == Kind.REGION else self._labels[box.category]
            kind = Kind.REGION if label < 0 else box.kind
            self._table.extend((*box[:4], len(self._pictures), kind, label, box.area))
        self._pictures.append(picture)

    def dataset(self, simulated: bool = False) -> Dataset:
        table = self._checked()
        group = (table[:, 4] * len(Kind) + table[:, 5]).astype(int)
        table = table[np.argsort(group, kind="stable")]
        counts = np.bincount(group, minlength=len(self._pictures) * len(Kind))
        every = Objects.of(table[:, :4].copy(), table[:, 6])
        every.areas[:] = np.where(
            (table[:, 7] > 0) & (table[:, 7] < np.inf), table[:, 7], every.areas
        )
        groups = (
            every[end - n : end] if n else NO_OBJECTS
            for n, end in zip(counts.tolist(), counts.cumsum().tolist(), strict=True)
        )
        if len({str(p.id) for p in self._pictures}) < len(self._pictures):
            for picture in self._pictures:  # each file or folder has numbered its own images
                picture.id = picture.name
        frames = tuple(map(Picture.frame, self._pictures, groups, groups, groups))
        classes = distinct_ids(category for _, category in self._classes.values())
        return Dataset(str(self.source), classes, frames, simulated, self.notes.all(), self.format)

    def _checked(self) -> np.ndarray:
        """The table's usable rows, clipped to their pictures."""
        table = np.array(self._table).reshape(-1, 8)
        owners = table[:, 4].astype(int)
        places = np.array([(*p.origin, *p.size) for p in self._pictures], float).reshape(-1, 4)[
            owners
        ]
        boxes = table[:, :4] - np.tile(places[:, :2], 2)
        boxes[~np.isfinite(boxes).all(1)] = 0
        table[:, :4] = clipped = boxes.clip(0, np.tile(places[:, 2:], 2))
        sound, usable = ((b[:, 2:] > b[:, :2]).all(1) for b in (boxes, clipped))
        repeats = usable.copy()
        repeats[np.unique(table[:, :7].copy().view("V56"), return_index=True)[1]] = False
        for what, rows in {
            "boxes dropped for having no area": ~sound,
            "boxes dropped for lying outside their image": sound & ~usable,
            "boxes clipped to their image": usable & (abs(clipped - boxes) > 0.01).any(1),
            "boxes that repeat another, kept": repeats,
        }.items():
            if rows.any():
                self.notes.add(what, self._pictures[owners[rows.argmax()]].name, int(rows.sum()))
        return table[usable]


def distinct_ids(categories: Iterable[Category]) -> tuple[Category, ...]:
    """A class whose id an earlier one has, as when files are joined, goes by its name."""
    by_id: dict[str, Category] = {}
    for category in categories:
        own = (
            Category(id=category.name, name=category.name)
            if str(category.id) in by_id
            else category
        )
        by_id[str(own.id)] = own
    return tuple(by_id.values())


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def _refuse(problem: str, reading: object = None) -> NoReturn:
    raise InputError(problem)
