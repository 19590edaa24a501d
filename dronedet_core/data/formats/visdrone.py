"""VisDrone-DET: a text file for each image."""

import re
from pathlib import Path

from dronedet_core.data.dataset import Category
from dronedet_core.data.formats.collector import Box, Kind, Notes
from dronedet_core.data.formats.per_image import LabelFile, Reader
from dronedet_core.data.formats.text import read_rows, whole
from dronedet_core.errors import InputError

_NAMES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor"
CLASSES = [Category(id=id, name=name) for id, name in enumerate(_NAMES.split(), 1)]
_IGNORED, _OTHERS = 0, 11


def visdrone_box(row: list[str]) -> Box:
    x, y, width, height, score = map(float, row[:5])
    dotted = [value for value in row[:4] if "." in value]
    if 0 < len(dotted) < 3 and all(re.fullmatch(r"[1-9]\.\d{3}", value) for value in dotted):
        raise InputError(f"has {dotted[0]}, which may mean thousands; save it without separators")
    if not _IGNORED <= (category := whole(row[5])) <= _OTHERS:
        raise InputError(f"has class {category}, but VisDrone's go from 0 to 11")
    kind = Kind.REGION if category == _IGNORED else Kind.OBJECT if score else Kind.CROWD
    return Box(x, y, x + width, y + height, category, kind)


def is_evaluated(box: Box, path: Path, notes: Notes) -> bool:
    if box.category == _OTHERS:
        notes.add("boxes of class 11 (others) left out, as VisDrone does", path.name)
    return box.category != _OTHERS


def _parse(path: Path, notes: Notes) -> LabelFile:
    boxes = read_rows(path, visdrone_box, "x,y,width,height,score,class,truncation,occlusion")
    return LabelFile([box for box in boxes if is_evaluated(box, path, notes)])


VISDRONE = Reader("visdrone", _parse, lambda used: CLASSES)
