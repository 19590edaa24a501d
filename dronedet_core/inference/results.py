"""COCO results files: a JSON list with one row for each detection."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat

from dronedet_core.data.coco import XYWH
from dronedet_core.data.dataset import Category, Dataset
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections


class _Row(BaseModel):
    image_id: int | str | None = None
    file_name: str | None = None
    category_id: int | str | None = None
    category_name: str | None = None
    bbox: XYWH
    score: FiniteFloat
    query: int = -1


def read_results(path: Path, dataset: Dataset) -> list[Detections]:
    """The file's detections for each frame of `dataset`. In a row, names win over ids."""
    rows = read_json(path, list[_Row], "a COCO results list")
    find_frame = _frame_finder(dataset, path)
    names = {str(category.id): category.name for category in dataset.classes}
    labels: dict[str, int] = {}
    tables: list[list[list[float]]] = [[] for _ in dataset.frames]
    for row in rows:
        name = row.category_name or names.get(str(row.category_id))
        if name is None:
            raise InputError(f"{path} uses category {row.category_id}, which {dataset.name} lacks.")
        x, y, width, height = row.bbox
        label = labels.setdefault(name, len(labels))
        tables[find_frame(row)].append([x, y, x + width, y + height, row.score, label, row.query])

    classes = tuple(Category(id=label, name=name) for name, label in labels.items())
    arrays = (np.array(table).reshape(-1, 7) for table in tables)
    return [
        Detections(a[:, :4], a[:, 4], a[:, 5].astype(int), a[:, 6].astype(int), classes)
        for a in arrays
    ]


def _frame_finder(dataset: Dataset, path: Path) -> Callable[[_Row], int]:
    """A file name finds the frame whose path it ends, or that ends it: folders never disagree."""
    by_id = {str(frame.id): {index} for index, frame in enumerate(dataset.frames)}
    by_path, by_tail = defaultdict(set), defaultdict(set)
    for index, frame in enumerate(dataset.frames):
        tails = _tails(frame.name)
        by_path[tails[0]].add(index)
        for tail in tails:
            by_tail[tail].add(index)
    taken: dict[int, str] = {}

    def only(frames: set[int], image: object) -> int:
        if len(frames) != 1:
            problem = "could be several images of" if frames else "is not in"
            raise InputError(f"{path} names image {image!r}, which {problem} {dataset.name}.")
        return min(frames)

    @cache
    def named(name: str) -> int:
        whole, *shorter = _tails(name)
        options = [by_path[whole], by_tail[whole], *(by_path[tail] for tail in shorter)]
        index = only(next(filter(None, options), set()), name)
        if taken.setdefault(index, name) != name:
            raise InputError(
                f"{path} names {taken[index]!r} and {name!r}, but {dataset.name} has one such."
            )
        return index

    def find(row: _Row) -> int:
        if row.file_name is not None:
            return named(row.file_name)
        return only(by_id.get(str(row.image_id), set()), row.image_id)

    return find


def _tails(name: str) -> list[str]:
    """The path, then the path without its first folder, and so on."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts) or 1)]
