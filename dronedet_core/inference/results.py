"""Read any detector's saved results as the detections of a data set's frames."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.dataset import Category, Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.result_classes import name_classes
from dronedet_core.inference.result_images import place_rows
from dronedet_core.inference.result_rows import Row, read_rows

_CUT_OFF = 0.1  # a lowest score above this suggests a threshold that was meant for pictures


@dataclass(frozen=True)
class Results:
    detections: list[Detections]  # for each frame, best first
    classes: tuple[Category, ...]
    notes: tuple[str, ...]  # how classes were named, and what was left out or assumed


def load_results(
    path: str | os.PathLike[str],
    dataset: Dataset,
    first_class: int | None = None,
    class_agnostic: bool = False,
) -> Results:
    """Read a COCO results list, `predict`'s CSV, or Ultralytics' predictions.json or text files.

    `first_class` is 0 or 1: the number that the file gives to the data's first class. It is needed
    only where the numbers leave that open, and not if the caller will ignore classes.
    """
    path = Path(path)
    saved = read_rows(path)
    placement = place_rows(saved, dataset, path)
    rows, frames, notes = saved.rows, placement.frames, placement.notes

    numbers = {str(row.category_id) for row in rows if not row.category_name}
    names: dict[str, str] = {}
    if numbers and not class_agnostic:
        if "None" in numbers:
            raise InputError(
                f"{path} has rows with neither category_name nor category_id; "
                "to score boxes alone, add --class-agnostic."
            )
        first = 0 if saved.yolo_text and first_class is None else first_class
        names, mapping = name_classes(numbers, dataset, path, first, not placement.by_stem)
        notes = mapping + notes
    classes, labels = _classes(rows, names, dataset)

    boxes = np.array([row.bbox for row in rows]).reshape(-1, 4)
    scores = np.array([row.score for row in rows], float)
    queries = np.array([row.query for row in rows], np.int64)
    placed, inverted = frames >= 0, (boxes[:, 2:] < 0).any(1)
    kept = np.flatnonzero(placed & ~inverted)
    counts = np.bincount(frames[kept], minlength=len(dataset.frames))
    problems = {
        "Rows left out for a negative width or height": placed & inverted,
        "Rows with no score, taken as 1 (AP needs scores; Ultralytics has save_conf)": (
            np.isnan(scores[kept])
        ),
        "Rows with a score outside 0 to 1": (scores[kept] < 0) | (scores[kept] > 1),
        f"Images with no detection, of {len(counts)}": counts == 0,
    }
    notes += [f"{what}: {which.sum()}." for what, which in problems.items() if which.any()]

    scores = np.nan_to_num(scores, nan=1)
    if _CUT_OFF <= (lowest := scores.min(initial=1)) < 1:
        notes.append(f"No score is under {lowest:.3g}; AP also counts weaker detections, if saved.")
    boxes[:, 2:] += boxes[:, :2]
    order = kept[np.lexsort((-scores[kept], frames[kept]))]
    detections = []
    for frame, own in zip(dataset.frames, np.split(order, counts.cumsum()[:-1]), strict=True):
        # Other detectors saw the whole file, with any border that the frame has lost on all sides.
        origin = np.array(frame.origin * 2)
        scale = (frame.width, frame.height) * 2 + 2 * origin if saved.yolo_text else 1
        xyxy = boxes[own] * scale - origin
        detections.append(Detections(xyxy, scores[own], labels[own], queries[own], classes))
    return Results(detections, classes, tuple(notes))


def _classes(
    rows: list[Row], names: dict[str, str], dataset: Dataset
) -> tuple[tuple[Category, ...], NDArray[np.int64]]:
    """The detector's classes, and each row's label. A row's own name wins over its number."""
    keys = [(row.category_id, row.category_name) for row in rows]
    # A detector that goes by the data's numbers knows all of its classes, found or not.
    classes = {c.name: c for c in dataset.classes} if names or not rows else {}
    name_of = {}
    for number, given in dict.fromkeys(keys):
        name = name_of[number, given] = given or names.get(str(number), f"class {number}")
        classes.setdefault(name, Category(id=name if number is None else number, name=name))
    places = {name: label for label, name in enumerate(classes)}
    return tuple(classes.values()), np.array([places[name_of[key]] for key in keys], np.int64)
