"""Average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dronedet_core.data.dataset import Dataset, label_map, to_xywh
from dronedet_core.inference.detections import Detections

MOST_DETECTIONS = 300  # for each image and class; COCO's own 100 is too few for a swarm

# Areas in px², both ends included. GM-DETR's bins split what COCO lumps together as small.
SIZE_BINS = {
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, np.inf),
    "ir_small": (0.0, 81.0),
    "ir_medium": (np.nextafter(81.0, np.inf), 256.0),
    "ir_large": (np.nextafter(256.0, np.inf), np.inf),
}

Scores = dict[str, float | None]  # from 0 to 1; None where there is no object to find


def score(detections: Sequence[Detections], dataset: Dataset, by_size: bool = True) -> Scores:
    """AP, AP50, AP75 and AR; with `by_size`, also AP_small, AP_ir_small and so on.

    There is one `Detections` for each frame. Classes are matched by name: see `check_classes`.
    """
    # pycocotools breaks ties in score by image id, so frames are numbered in that order.
    pairs = sorted(
        zip(dataset.frames, detections, strict=True), key=lambda pair: _id_order(pair[0].id)
    )
    dataset = replace(dataset, frames=tuple(frame for frame, _ in pairs))
    detections = [found for _, found in pairs]
    truths, results = _truth_rows(dataset), _result_rows(detections, dataset)
    areas = np.array([row["area"] for row in truths if not row["iscrowd"]])
    bins = {"all": (0.0, np.inf)} | (SIZE_BINS if by_size else {})
    # Each bin costs a full pass, so those with no object are left out.
    filled = [
        name for name, (low, high) in bins.items() if ((areas >= low) & (areas <= high)).any()
    ]
    scores: Scores = dict.fromkeys(
        ["AP", "AP50", "AP75", "AR", *(f"AP_{n}" for n in list(bins)[1:])]
    )
    if not filled:
        return scores

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_index(truths, dataset), _index(results, dataset), "bbox")
        evaluation.params.maxDets = [MOST_DETECTIONS]
        evaluation.params.areaRng = [list(bins[name]) for name in filled]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]  # (IoU, recall, class, bin, cap), -1 if undefined
    overall = precision[..., 0, :]
    parts = {"AP": overall, "AP50": overall[0], "AP75": overall[5]}
    parts["AR"] = evaluation.eval["recall"][..., 0, :]
    parts |= {f"AP_{name}": precision[..., at, :] for at, name in enumerate(filled) if at}
    return scores | {name: float(part[part > -1].mean()) for name, part in parts.items()}


def _id_order(id: int | str) -> tuple[bool, int | str]:
    return isinstance(id, str), id


def _truth_rows(dataset: Dataset) -> list[dict]:
    return [
        {"image_id": image, "category_id": label, "bbox": box, "area": area, "iscrowd": crowd}
        for image, frame in enumerate(dataset.frames)
        for crowd, objects in enumerate([frame.objects, frame.crowds])
        for label, box, area in zip(
            objects.labels.tolist(), to_xywh(objects.boxes).tolist(), objects.areas, strict=True
        )
    ]


def _result_rows(detections: Sequence[Detections], dataset: Dataset) -> list[dict]:
    rows = []
    for image, found in enumerate(detections):
        labels = label_map(found.classes, dataset.classes)
        columns = (labels[found.labels], to_xywh(found.boxes), found.scores)
        rows += [
            {"image_id": image, "category_id": k, "bbox": box, "area": box[2] * box[3], "score": s}
            for k, box, s in zip(*(column.tolist() for column in columns), strict=True)
        ]
    return rows


def _index(rows: list[dict], dataset: Dataset) -> COCO:
    index = COCO()
    index.dataset = {
        "images": [{"id": image} for image in range(len(dataset.frames))],
        "categories": [{"id": label} for label in range(len(dataset.classes))],
        # Ids start at 1, because pycocotools takes a match with id 0 for no match.
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    index.createIndex()
    return index


def score_table(scores: Scores, dataset: Dataset) -> str:
    """The scores as text, in points out of 100."""

    def line(title: str, names: list[str]) -> str:
        values = (scores[name] for name in names)
        shown = ("n/a" if value is None else f"{100 * value:.1f}" for value in values)
        labels = (name.rpartition("_")[2] for name in names)
        cells = (f"{label:>8} {value:>5}" for label, value in zip(labels, shown, strict=True))
        return f"{title:34}{''.join(cells)}"

    kind = "simulated images" if dataset.simulated else "images"
    sizes = ("small", "medium", "large")
    return "\n".join(
        [
            f"{dataset.name}: {len(dataset.frames)} {kind}. Matched by IoU, with pycocotools, "
            f"at most {MOST_DETECTIONS} detections an image and class.",
            line("All objects", ["AP", "AP50", "AP75", "AR"]),
            line("AP in COCO's bins (32², 96² px)", [f"AP_{size}" for size in sizes]),
            line("AP in GM-DETR's bins (9², 16² px)", [f"AP_ir_{size}" for size in sizes]),
        ]
    )
