"""Find the frame of a data set that each row of saved results speaks of."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask

from dronedet_core.data.dataset import Dataset, to_xywh
from dronedet_core.data.images import ImageFile
from dronedet_core.errors import InputError
from dronedet_core.inference.result_rows import Row, SavedRows

_Key = tuple[bool, int | str | None]  # whether a file's name is given; that name, or an id


@dataclass(frozen=True)
class Placement:
    frames: NDArray[np.int64]  # for each row: its place in the data's frames, or -1
    by_stem: bool  # images are named as Ultralytics names them
    notes: list[str]


def place_rows(saved: SavedRows, dataset: Dataset, path: Path) -> Placement:
    """A row's `file_name` wins. Its `image_id` is the data's own id, or else a file's stem."""
    rows, notes = saved.rows, []
    keys = [_image_key(row) for row in rows]
    distinct = list(dict.fromkeys(keys))
    files = _Paths([frame.name for frame in dataset.frames])
    stems = _Paths([_stem(frame.name) for frame in dataset.frames])
    ids = {str(frame.id): {index} for index, frame in enumerate(dataset.frames)}

    named: dict[_Key, set[int]] = {}
    as_ids, as_stems = dict(named), dict(named)
    for key in distinct:
        is_file, name = key[0], str(key[1])
        if is_file:
            named[key] = files.find(name) or stems.find(_stem(name))
        else:
            as_ids[key] = set() if saved.yolo_text else ids.get(name, set())
            as_stems[key] = stems.find(name, isinstance(key[1], int))
    named = _of_these_files(named, dataset)
    id_count, stem_count = (sum(map(bool, each.values())) for each in (as_ids, as_stems))
    by_stem = stem_count > id_count or (0 < stem_count == id_count and dataset.format != "coco")
    settled = (id_count == len(as_ids)) != (stem_count == len(as_ids))  # just one explains them all
    if id_count and stem_count and as_ids != as_stems and not settled:
        id_fit, stem_fit = (_fit(rows, keys, each, dataset) for each in (as_ids, as_stems))
        by_stem = stem_fit > id_fit
        notes.append(
            "The results' image ids could be the data's ids or file stems; read as "
            f"{'stems' if by_stem else 'ids'}, which puts more boxes on objects."
        )
    frames = _one_each(named | (as_stems if by_stem else as_ids), dataset, path)

    if rows and rows[0].file_name:  # newer Ultralytics gives both a name and a stem
        stem, first = _stem(Path(rows[0].file_name).name), str(rows[0].image_id)
        own_id = dataset.format == "coco" and ids.get(first) == named[keys[0]]
        by_stem = first.lstrip("0") == stem.lstrip("0") and not own_id
    placed = np.array([frames[key] for key in keys], np.int64)
    if strangers := [key[1] for key in distinct if frames[key] < 0]:
        examples = ", ".join(map(repr, strangers[:3])) + (", ..." if strangers[3:] else "")
        if len(strangers) == len(distinct):
            raise InputError(
                f"{path} names no image of {dataset.name}: it has {examples}, "
                f"and the data has such as {dataset.frames[0].name!r}."
            )
        notes.append(
            f"Rows left out because the data lacks their image ({examples}): {(placed < 0).sum()}."
        )
    return Placement(placed, by_stem, notes)


def _image_key(row: Row) -> _Key:
    if row.file_name is None:
        return False, row.image_id
    return True, row.file_name if row.frame is None else f"{row.file_name}#{row.frame}"


def _stem(name: str) -> str:
    """Ultralytics calls frame 12 of clip.mp4 "clip_12"."""
    return re.sub(r"\.\w+(#\d+)?$", lambda end: (end[1] or "").replace("#", "_"), name)


class _Paths:
    """A name finds the frames whose path it ends, or that ends it: folders never disagree."""

    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[str, set[int]] = defaultdict(set)
        self._tail: dict[str, set[int]] = defaultdict(set)
        self._number: dict[str, set[int]] = defaultdict(set)
        for index, name in enumerate(names):
            tails = _tails(name)
            self._whole[tails[0]].add(index)
            self._number[tails[-1].lstrip("0")].add(index)
            for tail in tails:
                self._tail[tail].add(index)

    def find(self, name: str, number: bool = False) -> set[int]:
        """A stem that was saved as a `number` has lost its leading zeros."""
        if number:
            return self._number[name.lstrip("0")]
        whole, *shorter = _tails(name)
        options = [self._whole[whole], self._tail[whole], *(self._whole[tail] for tail in shorter)]
        return next(filter(None, options), set())


def _tails(name: str) -> list[str]:
    """The path, then the path without its first folder, and so on."""
    plain = unicodedata.normalize("NFC", name).replace("\\", "/")
    parts = [part for part in plain.split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts) or 1)]


def _of_these_files(named: dict[_Key, set[int]], dataset: Dataset) -> dict[_Key, set[int]]:
    """Where train/1.png and val/1.png both fit a frame called 1.png, its folder on disk decides."""
    claimed = [min(frames) for frames in named.values() if frames]
    if len(set(claimed)) == len(claimed):
        return named
    on_disk = _Paths(
        str(frame.read.path.absolute()) if isinstance(frame.read, ImageFile) else frame.name
        for frame in dataset.frames
    )
    narrowed = {key: frames & on_disk.find(str(key[1])) for key, frames in named.items()}
    return narrowed if any(narrowed.values()) else named


def _one_each(options: dict[_Key, set[int]], dataset: Dataset, path: Path) -> dict[_Key, int]:
    taken: dict[int, object] = {}
    for (is_file, name), frames in options.items():
        if len(frames) > 1:
            raise InputError(
                f"{path} names image {name!r}, which could be several images of {dataset.name}."
            )
        if frames and is_file and (other := taken.setdefault(min(frames), name)) != name:
            raise InputError(
                f"{path} names {other!r} and {name!r}, but {dataset.name} has one such."
            )
    return {key: min(frames, default=-1) for key, frames in options.items()}


def _fit(
    rows: Sequence[Row], keys: Sequence[_Key], options: dict[_Key, set[int]], dataset: Dataset
) -> float:
    """The sum, over objects, of their best IoU with the rows that `options` puts in their frame."""
    boxes = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        if frames := options.get(key):
            boxes[min(frames)].append(row.bbox)
    truths = {index: to_xywh(dataset.frames[index].objects.boxes) for index in boxes}
    return sum(
        mask.iou(np.array(boxes[index]), truth, [False] * len(truth)).max(0).sum()
        for index, truth in truths.items()
        if len(truth)
    )
