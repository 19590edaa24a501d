"""COCO results files: a JSON list with one row for each detection."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
from pydantic import BaseModel, FiniteFloat

from dronedet_core.data.coco import XYWH
from dronedet_core.data.dataset import Category, Dataset, to_xywh
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError
from dronedet_core.files import replacing
from dronedet_core.inference.detections import Detections


@contextmanager
def results_writer(path: Path) -> Iterator[Callable[[str, Detections], None]]:
    """Yield a function that appends the detections of one named image."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        separator = ""

        def append(file_name: str, found: Detections) -> None:
            nonlocal separator
            if rows := _rows(file_name, found):
                text, separator = separator + ",\n".join(map(json.dumps, rows)), ",\n"
                file.write(text)

        file.write("[\n")
        yield append
        file.write("\n]\n")


def is_results_file(path: Path) -> bool:
    """Whether `path` starts as a results list does, and so is not, say, someone's labels."""
    with path.open("rb") as file:
        start = file.read(4096).strip()
    return not start or (start.startswith(b"[") and (b'"score"' in start or b"{" not in start))


def _rows(file_name: str, found: Detections) -> list[dict[str, object]]:
    xywh = to_xywh(found.boxes)
    columns = (found.labels, xywh.round(3), found.scores.astype(float).round(6), found.queries)
    return [
        {
            "file_name": file_name,
            "category_id": found.classes[label].id,
            "category_name": found.classes[label].name,
            "bbox": bbox,
            "score": score,
            "query": query,
        }
        for label, bbox, score, query in zip(*(column.tolist() for column in columns), strict=True)
    ]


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
    """A file name finds the one frame whose path ends in the longest tail of it."""
    by_id = {str(frame.id): [index] for index, frame in enumerate(dataset.frames)}
    by_tail = defaultdict(list)
    for index, frame in enumerate(dataset.frames):
        for tail in _tails(frame.name):
            by_tail[tail].append(index)
    by_tail.update({frame.name: [index] for index, frame in enumerate(dataset.frames)})

    def find(row: _Row) -> int:
        if row.file_name is None:
            frames = by_id.get(str(row.image_id), [])
        else:
            if row.file_name not in by_tail:
                tails = (by_tail[tail] for tail in _tails(row.file_name) if tail in by_tail)
                by_tail[row.file_name] = next(tails, [])
            frames = by_tail[row.file_name]
        if len(frames) != 1:
            problem = "could be several images of" if frames else "is not in"
            image = row.file_name or row.image_id
            raise InputError(f"{path} names image {image!r}, which {problem} {dataset.name}.")
        return frames[0]

    return find


def _tails(name: str) -> list[str]:
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
