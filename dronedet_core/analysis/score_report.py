"""An evaluation as `dronedet eval` prints it. Both forms name the rule and the detection cap."""

from dronedet_core.analysis.scores import COMMON, Evaluation, Scores
from dronedet_core.data.dataset import Dataset

_SIZES = ("small", "medium", "large")


def score_json(evaluation: Evaluation, dataset: Dataset) -> dict[str, object]:
    protocol = evaluation.protocol
    return {
        **evaluation.scores,
        "protocol": protocol.name,
        "rule": protocol.rule,
        "max_detections": protocol.cap,
        "max_detections_per": protocol.cap_per if protocol.cap else None,
        "class_agnostic": not evaluation.by_class,
        "images": len(dataset.frames),
        "simulated": dataset.simulated,
        "classes": {c.name: {"objects": c.objects, **c.scores} for c in evaluation.classes},
    }


def score_table(evaluation: Evaluation, dataset: Dataset) -> str:
    """The scores as text, in points out of 100."""
    figures = ["AP", "AP50", "AP75", "AR"] if evaluation.protocol.rule == "iou" else ["AP", "AR"]
    objects = sum(each.objects for each in evaluation.classes)

    def points(scores: Scores, names: list[str]) -> list[str]:
        values = (scores[name] for name in names)
        return ["n/a" if value is None else f"{100 * value:.1f}" for value in values]

    overall = evaluation.scores
    title = "All classes" if evaluation.by_class else "Any class"
    rows = [["", "objects", *figures], [title, str(objects), *points(overall, figures)]]
    if len(evaluation.classes) > 1:
        rows += [
            [f"  {each.name}", str(each.objects), *points(each.scores, figures)]
            for each in evaluation.classes
        ]
        common = sum(each.objects for each in evaluation.classes if each.objects >= COMMON)
        rows += [[f"Classes of {COMMON}+ objects", str(common), *points(overall, ["AP_common"])]]
    rows += [
        [""],
        ["AP by size", *_SIZES],
        ["  COCO's bins (32², 96² px)", *points(overall, [f"AP_{size}" for size in _SIZES])],
        ["  GM-DETR's bins (9², 16² px)", *points(overall, [f"AP_ir_{size}" for size in _SIZES])],
    ]
    width = max(len(row[0]) for row in rows)
    lines = (name.ljust(width) + "".join(cell.rjust(9) for cell in cells) for name, *cells in rows)
    count = len(dataset.frames)
    images = f"{count} {'simulated ' * dataset.simulated}image{'s' * (count != 1)}"
    heading = f"{dataset.name}: {images}.\n{evaluation.protocol}.\n"
    return "\n".join([heading, *map(str.rstrip, lines)])
