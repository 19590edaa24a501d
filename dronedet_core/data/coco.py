"""COCO label files."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat

from dronedet_core.data.dataset import Category, Dataset, Frame, Objects
from dronedet_core.data.images import image_size, read_image
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError

XYWH = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: XYWH
    area: float | None = None
    iscrowd: bool | None = False


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: int | str
    name: str


class _Labels(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]
    info: object = None


def read_coco(path: Path) -> Dataset:
    """Boxes are clipped to their image, and empty ones dropped; `notes` counts both."""
    labels = read_json(path, _Labels, "a COCO label file")
    if not labels.images or not labels.categories:
        raise InputError(f"{path} lists no {'categories' if labels.images else 'images'}.")
    classes, label_of = _classes(labels, path)
    rows = defaultdict(list)
    for row in labels.annotations:
        rows[str(row.image_id)].append(row)
    _refuse_repeats([str(image.id) for image in labels.images], "image", path)

    names = [image.file_name.replace("\\", "/") for image in labels.images]
    folder = _image_folder(path, names)
    notes: Counter[str] = Counter()
    frames = []
    for image, name in zip(labels.images, names, strict=True):
        (width, height), problem = _size(image, folder / name, notes)
        objects, crowd = _objects(rows.pop(str(image.id), []), label_of, width, height, notes)
        read = partial(read_image, folder / name)
        frames.append(
            Frame(image.id, name, width, height, read, objects[~crowd], objects[crowd], problem)
        )
    notes["boxes dropped because their image is not listed"] += sum(map(len, rows.values()))
    return Dataset(
        f"{path.resolve().parent.name}/{path.name}",
        classes,
        tuple(frames),
        simulated=isinstance(labels.info, dict) and labels.info.get("simulated") is True,
        notes=tuple(f"{what}: {count}" for what, count in notes.items() if count),
    )


def _classes(labels: _Labels, path: Path) -> tuple[tuple[Category, ...], dict[str, int]]:
    """Categories of one name, which Roboflow writes, are one class with the id that boxes use."""
    _refuse_repeats([str(category.id) for category in labels.categories], "category", path)
    used = {str(row.category_id) for row in labels.annotations}
    if unknown := used - {str(category.id) for category in labels.categories}:
        raise InputError(f"{path} has boxes of category {min(unknown)}, which it does not list.")
    categories = [Category(id=row.id, name=row.name.strip()) for row in labels.categories]
    by_key: dict[str, Category] = {}
    for category in categories:
        other = by_key.get(category.key, category)
        if other.name != category.name and {str(other.id), str(category.id)} <= used:
            raise InputError(
                f"{path} has classes {other.name!r} and {category.name!r}, which differ only in "
                "case or punctuation; rename one, or give both the same name."
            )
        if category.key not in by_key or str(by_key[category.key].id) not in used:
            by_key[category.key] = category
    label = {key: index for index, key in enumerate(by_key)}
    return tuple(by_key.values()), {str(row.id): label[row.key] for row in categories}


def _refuse_repeats(ids: list[str], kind: str, path: Path) -> None:
    repeated, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} uses {kind} id {repeated} more than once, so it is ambiguous.")


def _image_folder(path: Path, names: list[str]) -> Path:
    """The first of the usual places that holds one of the first images."""
    split = path.stem.removeprefix("instances_")
    roots = (path.parent, path.parent / "..")
    places = [root / sub for root in roots for sub in ("", split, f"images/{split}", "images")]
    holding = (place for place in places for name in names[:20] if (place / name).is_file())
    return next(holding, path.parent)


def _size(image: _Image, path: Path, notes: Counter[str]) -> tuple[tuple[int, int], str | None]:
    """The image's true size; or its stated size, and why it cannot be read."""
    try:
        size = image_size(path)
    except InputError as error:
        if not (image.width and image.height):
            raise
        notes["images missing or unreadable"] += 1  # saved results can still be scored
        return (image.width, image.height), str(error)
    stated = (image.width or size[0], image.height or size[1])
    notes["images whose size differs from the stated one"] += stated != size
    return size, None


def _objects(
    rows: list[_Annotation], label_of: dict[str, int], width: int, height: int, notes: Counter[str]
) -> tuple[Objects, np.ndarray]:
    """The usable boxes of one image, and which of them are crowds."""
    boxes = np.array([row.bbox for row in rows]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    clipped = boxes.clip(0, [width, height] * 2)
    usable = np.all(clipped[:, 2:] > clipped[:, :2], axis=1)
    notes["boxes dropped as empty or outside their image"] += int((~usable).sum())
    notes["boxes clipped to their image"] += int(
        (usable & (abs(clipped - boxes) > 0.01).any(1)).sum()
    )

    objects = Objects.of(clipped, [label_of[str(row.category_id)] for row in rows])
    stated = np.array([row.area or 0.0 for row in rows])
    objects.areas[:] = np.where(np.isfinite(stated) & (stated > 0), stated, objects.areas)
    return objects[usable], np.array([bool(row.iscrowd) for row in rows], bool)[usable]
