"""Write COCO results files: a JSON list with one row for each detection."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dronedet_core.data.dataset import to_xywh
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
    """Whether `path` is empty or starts as a results list does, and so is not someone's labels."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = "".join(file.read(65536).split())
    if start in ("", "[]"):
        return True
    try:
        row = json.JSONDecoder().raw_decode(start, 1)[0]
    except ValueError:
        return False
    return start.startswith("[") and isinstance(row, dict) and {"bbox", "score"} <= row.keys()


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
