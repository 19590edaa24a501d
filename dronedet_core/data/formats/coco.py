"""COCO label files, and HIT-UAV's, which spell two keys differently."""

import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat

from dronedet_core.data.dataset import Category, Dataset
from dronedet_core.data.folder_names import UNSPLIT, split_in
from dronedet_core.data.formats.collector import Box, Collector, Kind, Notes, Splits
from dronedet_core.data.formats.listed_images import in_tree, in_usual_place
from dronedet_core.data.json_file import read_json
from dronedet_core.data.tree import Listing, Tree, paths
from dronedet_core.errors import InputError

XYWH = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Image(BaseModel):
    id: int | str
    file_name: str = Field(validation_alias=AliasChoices("file_name", "filename"))
    width: int | None = None
    height: int | None = None
    video_id: int | str | None = None


class _Annotation(BaseModel):
    id: int | str | None = None
    image_id: int | str
    category_id: int | str
    bbox: XYWH
    area: float | None = None
    iscrowd: bool | None = False


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: int | str
    name: str
    supercategory: object = None


class _Labels(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation] = Field(
        validation_alias=AliasChoices("annotations", "annotation")
    )
    categories: list[_Category]
    info: object = None
    annotation: object = None  # HIT-UAV's spelling


def find_coco(tree: Tree) -> Splits:
    """The label files of each split. Several of one split, such as scenes, are joined."""
    files = [p for p in paths(tree.labels(".json")) if p == tree.path or _holds_labels(p)]
    if tree.pictures_only:  # the files nearby may be another set's
        files = [path for path in files if _mentions_any(path, tree.images)]
    # COCO publishes captions and keypoints beside its boxes, and HIT-UAV rotated boxes.
    boxes = {path.parent for path in files if path.name.startswith("instances_")}
    others = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
    files = [p for p in files if not (p.parent in boxes and p.name.startswith(others))]
    files = [p for p in files if "rotate_json" not in tree.parts(p)] or files
    by_split = defaultdict(list)
    for path in files:
        by_split[split_in(path.stem) or tree.split_at(path.parent) or UNSPLIT].append(path)
    notes = Notes()
    if "train" in by_split:
        for path in by_split.pop(UNSPLIT, []):
            notes.add("label files left out for naming no split", tree.name(path))
    return {
        split: partial(_read, tree, files, notes if split == "train" else Notes())
        for split, files in by_split.items()
    }


def _holds_labels(path: Path) -> bool:
    """Tell label files, even broken ones, from results and settings, without parsing them."""
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\0", b"")
    if start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"["):
        return False
    keys = rb'"images"\s*:\s*\[\s*[{\]]|"image_id"\s*:'
    return bool(re.search(keys, start)) or path.stem in ("train", "val", "valid")


def _mentions_any(path: Path, images: Listing) -> bool:
    names = [name for own in images.values() for name in own]
    text = path.read_bytes().replace(b"\0", b"")
    sample = names[:: len(names) // 50 + 1]
    return any(not name.isascii() or name.encode() in text for name in sample)


def _read(tree: Tree, files: list[Path], notes: Notes) -> Dataset:
    collector = Collector("coco", files[0], notes.all())
    listed_by: dict[str, Path] = {}
    simulated = False
    for path in files:
        labels = read_json(path, _Labels, "a COCO label file")
        if path == tree.path and not labels.images:
            raise InputError(f"{path} lists no images.")
        if labels.annotation is not None:
            collector.format = "hit-uav"
        simulated |= isinstance(labels.info, dict) and labels.info.get("simulated") is True
        collector.use(_classes(labels, path))
        boxes = _boxes(labels, path, collector.notes)
        images = _distinct_images(labels.images, boxes, path, collector.notes)
        names = [image.file_name.replace("\\", "/") for image in images]
        usual = None if tree.sealed else in_usual_place(tree, path, names)
        for image, name, file in zip(
            images, names, usual or in_tree(tree, path, names), strict=True
        ):
            own = boxes.pop(str(image.id), [])
            if tree.pictures_only and not (file and file.is_relative_to(tree.path)):
                continue
            if len(files) > 1:
                name = tree.name(file or path.parent / name)
                if (other := listed_by.setdefault(name, path)) != path:
                    raise InputError(f"{other} and {path} both label {name}; name the one to use.")
            stated = (image.width or 0, image.height or 0)
            size = stated if min(stated) > 0 else None
            if file:
                picture = collector.picture(file, image.id, name, size, keep=True)
            else:
                picture = collector.lost(image.id, name, size, f"{name}, of {path}, is missing.")
            if picture:
                if image.video_id is not None:
                    picture.clip = f"{tree.name(path)}: video {image.video_id}"
                collector.add(picture, own)
        unlisted = sum(map(len, boxes.values()))
        collector.notes.add("boxes dropped because their image is not listed", path.name, unlisted)
    return collector.dataset(simulated)


def _classes(labels: _Labels, path: Path) -> list[Category]:
    """The categories, without the unused parent that Roboflow puts first."""
    names: dict[str, str] = {}
    for row in labels.categories:
        if names.setdefault(str(row.id), row.name) != row.name:
            raise InputError(
                f"{path} gives id {row.id} to both {names[str(row.id)]!r} and {row.name!r}."
            )
    if not names:
        raise InputError(f"{path} lists no categories.")
    used = {str(row.category_id) for row in labels.annotations}
    if unknown := used - names.keys():
        raise InputError(f"{path} has boxes of category {min(unknown)}, which it does not list.")
    used_names = {names[id] for id in used}

    def is_idle(row: _Category) -> bool:
        others = (other for other in labels.categories if other is not row)
        parent = row.id == 0 and any(other.supercategory == row.name for other in others)
        return str(row.id) not in used and (parent or row.name in used_names)

    return [Category(id=r.id, name=r.name.strip()) for r in labels.categories if not is_idle(r)]


def _boxes(labels: _Labels, path: Path, notes: Notes) -> dict[str, list[Box]]:
    """Each image's boxes, by its id as text: files mix 7 and "7"."""
    category = {str(row.id): row.id for row in labels.categories}
    boxes = defaultdict(list)
    for row in labels.annotations:
        x, y, width, height = row.bbox
        kind = Kind.CROWD if row.iscrowd else Kind.OBJECT
        box = Box(x, y, x + width, y + height, category[str(row.category_id)], kind, row.area or 0)
        boxes[str(row.image_id)].append(box)
    ids = [str(row.id) for row in labels.annotations if row.id is not None]
    notes.add("duplicate annotation ids, whose boxes are kept", path.name, len(ids) - len(set(ids)))
    notes.add("duplicate category ids", path.name, len(labels.categories) - len(category))
    return boxes


def _distinct_images(
    images: list[_Image], boxes: dict[str, list[Box]], path: Path, notes: Notes
) -> list[_Image]:
    """Each image once. Where two share an id, nothing says whose its boxes are, so both go."""
    once = list({(str(image.id), image.file_name): image for image in images}.values())
    notes.add("duplicate image ids of one file, merged", path.name, len(images) - len(once))
    files = Counter(image.file_name for image in once)
    notes.add("images listed under several ids, kept", path.name, len(once) - len(files))
    uses = Counter(str(image.id) for image in once)
    shared = [image for image in once if uses[str(image.id)] > 1]
    doubtful = [image for image in shared if str(image.id) in boxes]
    if len(doubtful) > len(once) / 2:
        raise InputError(
            f"{path} uses image id {doubtful[0].id} more than once, like most of its ids, so its "
            "boxes are ambiguous; give each image its own id."
        )
    lost = {str(image.id) for image in doubtful}
    for image in shared:
        if str(image.id) in lost:
            notes.add("duplicate image ids with boxes, left out as ambiguous", image.file_name)
            boxes.pop(str(image.id), None)
        else:
            notes.add("duplicate image ids without boxes, kept", image.file_name)
            image.id = image.file_name
    return [image for image in once if str(image.id) not in lost]
