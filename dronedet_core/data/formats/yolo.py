"""YOLO: a text file for each image, in fractions of its size."""

from collections.abc import Iterable
from pathlib import Path

from dronedet_core.data.dataset import Category
from dronedet_core.data.formats.collector import Box, Notes, Picture, enclosing
from dronedet_core.data.formats.data_yaml import DataYaml
from dronedet_core.data.formats.per_image import LabelFile, Reader
from dronedet_core.data.formats.text import listed_names, read_rows, unnamed, whole
from dronedet_core.data.tree import Tree
from dronedet_core.errors import InputError


def yolo_reader(tree: Tree, config: DataYaml | None) -> Reader:
    names = config.classes() if config else {}
    names = names or dict(enumerate(listed_names(tree)))
    has_keypoints = bool(config and config.kpt_shape)

    def box(row: list[str]) -> Box:
        category, values = whole(row[0]), [float(value) for value in row[1:]]
        if category < 0 or (names and category not in names):
            known = f"the set names {len(names)} classes, from 0" if names else "ids start at 0"
            raise InputError(f"has class {category}, but {known}")
        if len(values) > 5 and not has_keypoints:
            if len(values) % 2:
                raise ValueError(row)
            found = enclosing(values, category)
        else:  # a fifth value is a score or a track
            x, y, width, height = values = values[:4]
            found = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, category)
        if max(values) > 2:
            raise InputError("is in pixels, but YOLO's values are fractions of the image")
        return found

    def parse(path: Path, notes: Notes) -> LabelFile:
        return LabelFile(read_rows(path, box, "a class and then x y width height, or a polygon"))

    def classes(used: set) -> list[Category]:
        listed = [Category(id=id, name=name) for id, name in sorted(names.items())]
        return listed or unnamed(used, "/".join(tree.path.parts[-4:]))

    return Reader("yolo", parse, classes, _in_pixels)


def _in_pixels(picture: Picture, labels: LabelFile) -> Iterable[Box]:
    width, height = picture.size
    return (
        Box(b.left * width, b.top * height, b.right * width, b.bottom * height, b.category)
        for b in labels.boxes
    )
