"""Pascal VOC: an XML file for each image."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from dronedet_core.data.formats.collector import Box, Kind, Notes, enclosing
from dronedet_core.data.formats.per_image import LabelFile, Reader
from dronedet_core.errors import InputError

_OUTLINES = {
    "bndbox": ("xmin", "ymin", "xmax", "ymax"),
    "polygon": tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy"),
}


def parse_voc(path: Path, notes: Notes) -> LabelFile:
    try:
        # Only an XML declaration may come first, and editors put blank lines before it.
        root = ElementTree.fromstring(path.read_bytes().lstrip() or "<annotation/>")
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without a namespace
    if root.tag != "annotation":
        raise InputError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>.")
    width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
    stated = width.isdecimal() and height.isdecimal() and int(width) * int(height) > 0
    return LabelFile(list(_boxes(root, path, notes)), (int(width), int(height)) if stated else None)


def _boxes(root: Element, path: Path, notes: Notes) -> Iterator[Box]:
    for number, element in enumerate(root.findall("object"), 1):
        # DroneVehicle's polygons have numbered corners; other tools' come with a box.
        outline = next((tag for tag in _OUTLINES if element.find(f"{tag}/*") is not None), None)
        if not outline:
            notes.add("objects left out for having no box", path.name)
            continue
        values = []
        for tag in _OUTLINES[outline]:
            try:
                values.append(float(element.findtext(f"{outline}/{tag}", "").replace(",", ".")))
            except ValueError as error:
                raise InputError(f"{path}: object {number} has no number in <{tag}>.") from error
        if not (name := element.findtext("name", "").strip()):
            raise InputError(f"{path}: object {number} has no <name>.")
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        kind = Kind.CROWD if difficult else Kind.OBJECT
        left, top, right, bottom = values[:4]
        upright = Box(left, top, right, bottom, name, kind)
        yield upright if outline == "bndbox" else enclosing(values, name, kind)


VOC = Reader("voc", parse_voc)
