"""Write detections as they come, one row each: as a COCO results list, or as CSV."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dronedet_core.data.dataset import to_xywh
from dronedet_core.files import replacing
from dronedet_core.inference.detections import Detections

_BOX = ("x", "y", "width", "height")
_COLUMNS = ("file_name", "frame", "time", "category_id", "category_name", *_BOX, "score", "query")


@dataclass(frozen=True)
class Origin:
    """An image, or one frame of a video."""

    file_name: str
    frame: int | None = None  # from 1
    time: float | None = None  # seconds from the first frame

    @property
    def name(self) -> str:
        return self.file_name if self.frame is None else f"{self.file_name}#{self.frame}"


Append = Callable[[Origin, Detections], None]


@contextmanager
def results_writer(path: Path) -> Iterator[Append]:
    """Yield a function that appends to a COCO results list."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        separator = ""

        def append(origin: Origin, found: Detections) -> None:
            nonlocal separator
            if rows := result_rows(origin, found):
                text, separator = separator + ",\n".join(map(json.dumps, rows)), ",\n"
                file.write(text)

        file.write("[\n")
        yield append
        file.write("\n]\n")


@contextmanager
def csv_writer(path: Path) -> Iterator[Append]:
    """Yield a function that appends to a table. Excel needs the byte order mark to read UTF-8."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        table = csv.writer(file)

        def append(origin: Origin, found: Detections) -> None:
            for row in result_rows(origin, found):
                row |= zip(_BOX, row["bbox"], strict=True)
                table.writerow(csv_cell(row.get(column)) for column in _COLUMNS)

        table.writerow(_COLUMNS)
        yield append


def csv_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def result_rows(origin: Origin, found: Detections) -> list[dict[str, Any]]:
    where: dict[str, Any] = {"file_name": origin.file_name}
    if origin.frame is not None:
        where |= {"frame": origin.frame, "time": round(origin.time or 0.0, 6)}
    xywh = to_xywh(found.boxes)
    columns = (found.labels, xywh.round(3), found.scores.astype(float).round(6), found.queries)
    return [
        {
            **where,
            "category_id": found.classes[label].id,
            "category_name": found.classes[label].name,
            "bbox": bbox,
            "score": score,
            "query": query,
        }
        for label, bbox, score, query in zip(*(column.tolist() for column in columns), strict=True)
    ]


def is_our_json(path: Path) -> bool:
    """Whether `path` starts as ours do, and so holds neither labels nor another model's results."""
    start = "".join(_start(path).split())
    try:
        row = json.JSONDecoder().raw_decode(start, 1)[0]
    except ValueError:
        return start == "[]"
    return start[0] == "[" and isinstance(row, dict) and {"file_name", "bbox", "query"} <= set(row)


def is_our_csv(path: Path) -> bool:
    return _start(path).partition("\n")[0] == ",".join(_COLUMNS)


def _start(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(65536)
