"""The rows of saved results, as their files give them: JSON, CSV or Ultralytics' text files."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from dronedet_core.data.formats import text
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError, first_problem

_ULTRALYTICS_JSON = "predictions.json"
_CSV_BOX = ("x", "y", "width", "height")

_Pixel = Annotated[float, Field(allow_inf_nan=False, ge=-1e9, le=1e9)]


@dataclass(slots=True)
class Row:
    bbox: tuple[_Pixel, _Pixel, _Pixel, _Pixel]  # left, top, width, height
    score: FiniteFloat | None = None
    image_id: int | str | None = None  # the data's own id, or a file's stem
    file_name: str | None = None
    frame: int | None = None  # of a video, from 1
    category_id: int | str | None = None
    category_name: str | None = None
    query: Annotated[int, Field(ge=-1, lt=2**31)] = -1


@dataclass(frozen=True)
class SavedRows:
    rows: list[Row]
    yolo_text: bool = False  # boxes are fractions of the image, and classes count from 0


def holds_results(path: Path) -> bool:
    """Whether `path` is meant as saved results, rather than as a checkpoint."""
    if not path.is_dir():
        return path.suffix.lower() in (".json", ".csv", ".txt")
    if any(path.glob("*.safetensors")):
        return False
    return (path / _ULTRALYTICS_JSON).is_file() or bool(_text_files(path))


def read_rows(path: Path) -> SavedRows:
    if (path / _ULTRALYTICS_JSON).is_file():
        path /= _ULTRALYTICS_JSON
    if path.is_dir():
        files = _text_files(path)
        if not files:
            raise InputError(f"{path} holds neither {_ULTRALYTICS_JSON} nor YOLO's .txt files.")
        return SavedRows([row for name, file in files for row in _yolo_rows(file, name)], True)
    if path.suffix.lower() == ".txt":
        return SavedRows(_yolo_rows(path, path.stem), True)
    if path.suffix.lower() == ".csv":
        return SavedRows(_csv_rows(path))
    return SavedRows(read_json(path, list[Row], "a COCO results list"))


def _text_files(folder: Path) -> list[tuple[str, Path]]:
    """Each file of boxes, with its image's path less the suffix."""
    root = folder / "labels" if (folder / "labels").is_dir() else folder
    return [
        (file.relative_to(root).with_suffix("").as_posix(), file)
        for file in sorted(root.rglob("*.txt"))
        if not file.name.startswith(".") and not text.is_name_file(file.name)
    ]


def _yolo_rows(path: Path, image: str) -> list[Row]:
    shape = "'class x y width height [confidence]', with all but the class from 0 to 1"
    return text.read_rows(path, lambda row: _yolo_row(image, *map(float, row)), shape)


def _yolo_row(image: str, label: float, *values: float) -> Row:
    """A box or an outline, then perhaps a confidence. A tracker adds its track's number."""
    if len(values) == 6 and values[-1].is_integer() and values[-1] >= 1:
        values = values[:-1]
    points, score = (values[:-1], values[-1]) if len(values) % 2 else (values, None)
    # The corners of an oriented box can lie outside the image.
    plausible = len(points) >= 4 and all(abs(value) <= 2 for value in values)
    if not (plausible and label.is_integer() and label >= 0):
        raise ValueError
    if len(points) == 4:
        x, y, width, height = points
        bbox = (x - width / 2, y - height / 2, width, height)
    else:
        xs, ys = points[::2], points[1::2]
        bbox = (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    return Row(bbox, score, image_id=image, category_id=int(label))


def _csv_rows(path: Path) -> list[Row]:
    """The table that `dronedet predict` writes."""
    lines = [line.strip(" ") for line in text.read_text(path).split("\n")]
    table = csv.DictReader(lines, delimiter=max(",;\t", key=lines[0].count))
    check, rows = TypeAdapter(Row).validate_python, []
    try:
        table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
        if not {"file_name", *_CSV_BOX} <= set(table.fieldnames):
            raise InputError(
                f"{path} must start with a header row that has file_name, "
                f"{', '.join(_CSV_BOX)}, score and category_name."
            )
        for line in table:
            if None in line or None in line.values():
                raise csv.Error("it has more or fewer cells than the header")
            # A leading apostrophe keeps a spreadsheet from running a name as a formula.
            cells = {k: v.strip().removeprefix("'") for k, v in line.items() if v.strip()}
            if cells:
                rows.append(check(cells | {"bbox": [cells.get(name) for name in _CSV_BOX]}))
    except (ValidationError, csv.Error) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path}, line {table.line_num}, is no detection ({problem}).") from error
    return rows
