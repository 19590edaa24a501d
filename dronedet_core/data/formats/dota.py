"""DOTA: a text file of oriented boxes for each image."""

from pathlib import Path

from dronedet_core.data.formats.collector import Box, Kind, Notes, enclosing
from dronedet_core.data.formats.per_image import LabelFile, Reader
from dronedet_core.data.formats.text import read_rows


def _box(row: list[str]) -> Box | None:
    if row[0].lower().startswith(("imagesource", "gsd", "acquisition")):
        return None
    name, difficult = row[8:], False
    if name[1:] and name[-1].isdecimal():
        difficult = int(name.pop()) > 0
    if not name:
        raise ValueError(row)
    corners = [float(value) for value in row[:8]]
    return enclosing(corners, " ".join(name), Kind.CROWD if difficult else Kind.OBJECT)


def _parse(path: Path, notes: Notes) -> LabelFile:
    boxes = read_rows(path, _box, "x1 y1 x2 y2 x3 y3 x4 y4 class difficult")
    return LabelFile(list(filter(None, boxes)))


DOTA = Reader("dota", _parse)
