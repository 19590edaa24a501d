"""Make a validation split where a set has none, and make splits agree on their classes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dronedet_core.data.dataset import Category, Dataset, Frame, Note, Objects, label_map
from dronedet_core.data.folder_names import natural
from dronedet_core.data.formats.collector import Notes, distinct_ids
from dronedet_core.data.images import ImageFile

HELD_OUT = 0.2
FEWEST_STILLS = 10  # a smaller set has none to spare


def hold_out(dataset: Dataset) -> tuple[Dataset, Dataset] | None:
    """About four fifths to train on, and the rest. The same frames always split the same way.

    Neighbouring frames look alike, so whole clips are held out, for each class that has several.
    A lone clip gives up its end.
    """
    frames = dataset.frames
    if len(frames) < (2 if all(frame.clip for frame in frames) else FEWEST_STILLS):
        return None
    runs = defaultdict(list)
    for index in sorted(range(len(frames)), key=lambda index: natural(frames[index].name)):
        runs[frames[index].clip or series_of(frames[index].name)].append(index)
    held: set[int] = set()
    by_class = defaultdict(list)
    for run in runs.values():
        # Stills that share only a name, such as img_001 to img_900, may well be several scenes.
        is_long = not frames[run[0]].clip and len(run) > HELD_OUT * len(frames)
        if is_long or len(runs) == 1:
            held.update(_end_of(run, frames))
        else:
            by_class[_commonest_label(frames[index] for index in run)].append(run)
    for alike in by_class.values():
        held.update(_last_runs(alike))
    if not held:
        held = set(_shortest(list(runs.values())))
    train, val = (tuple(f for i, f in enumerate(frames) if (i in held) == v) for v in (False, True))
    return replace(dataset, frames=train), replace(dataset, frames=val, notes=())


def _end_of(run: list[int], frames: Sequence[Frame]) -> list[int]:
    """Its last fifth. If that has nothing to score, the last fifth of the part that has."""
    places = [place for place, index in enumerate(run) if len(frames[index].objects)]
    count = max(1, round(HELD_OUT * len(run)))
    if len(places) < 2 or places[-1] >= len(run) - count:
        return run[-count:]
    return run[places[-max(1, round(HELD_OUT * len(places)))] : places[-1] + 1]


def files_of(dataset: Dataset) -> set[Path]:
    return {frame.read.path for frame in dataset.frames if isinstance(frame.read, ImageFile)}


def apart_from(train: Dataset, val: Dataset) -> Dataset:
    """`train` without the image files that `val` lists too, unless that is all of them."""
    theirs = files_of(val)
    if not (both := files_of(train) & theirs):
        return train
    kept = tuple(f for f in train.frames if getattr(f.read, "path", None) not in theirs)
    result = "kept in val" if kept else "so scores are of training images"
    note = Note(f"images listed for train and val, {result}", len(both), min(both).name)
    return replace(train, frames=kept or train.frames, notes=(*train.notes, note))


def series_of(name: str) -> str:
    """A name without its last number, and without what Roboflow appends to each copy."""
    return re.sub(r"\d+(?=\D*$)", "", re.sub(r"(_\w+\.rf\.\w+)?\.\w+$", "", name))


def _commonest_label(frames: Iterable[Frame]) -> int:
    labels = np.concatenate([frame.objects.labels for frame in frames])
    return int(np.bincount(labels).argmax()) if len(labels) else -1


def _last_runs(runs: list[list[int]]) -> list[int]:
    """From the end, each run that brings the count nearer its share; one, if there are two."""
    wanted = HELD_OUT * sum(map(len, runs))
    held: list[int] = []
    for run in runs[:0:-1]:
        if len(held) + len(run) / 2 < wanted:
            held += run
    return held or (_shortest(runs) if runs[1:] else [])


def _shortest(runs: list[list[int]]) -> list[int]:
    return min(reversed(runs), key=len)


def agree(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Give all the same classes in the same order, by name. Each keeps the ids that it has."""
    union: dict[str, Category] = {}
    for dataset in datasets:
        for category in dataset.classes:
            union.setdefault(category.key, category)
    return [_with_classes(dataset, union) for dataset in datasets]


def _with_classes(dataset: Dataset, union: dict[str, Category]) -> Dataset:
    own = {category.key: category for category in dataset.classes}
    added = [category for key, category in union.items() if key not in own]
    ids = {category.key: category.id for category in distinct_ids([*own.values(), *added])}
    classes = tuple(Category(id=ids[key], name=category.name) for key, category in union.items())
    labels = label_map(dataset.classes, classes)
    if np.array_equal(labels, np.arange(len(labels))):
        return replace(dataset, classes=classes)

    def moved(objects: Objects) -> Objects:
        return replace(objects, labels=labels[objects.labels]) if len(objects) else objects

    frames = (replace(f, objects=moved(f.objects), crowds=moved(f.crowds)) for f in dataset.frames)
    return replace(dataset, classes=classes, frames=tuple(frames))


def join(datasets: Sequence[Dataset]) -> Dataset:
    """Splits as one set. Where they number or name their frames alike, names are made whole."""
    datasets = agree(datasets)
    frames = [frame for dataset in datasets for frame in dataset.frames]
    if len({frame.name for frame in frames}) < len(frames):
        frames = [replace(f, name=f"{d.name}/{f.name}") for d in datasets for f in d.frames]
    if len({str(frame.id) for frame in frames}) < len(frames):
        frames = [replace(frame, id=frame.name) for frame in frames]
    notes = Notes(note for dataset in datasets for note in dataset.notes)
    return replace(datasets[0], frames=tuple(frames), notes=notes.all())
