"""DroneVehicle: VOC's XML with polygons, misspelt classes, and a white border around each image."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from dronedet_core.data.dataset import Category, PixelSource
from dronedet_core.data.formats.collector import Box, Kind, Notes, Picture
from dronedet_core.data.formats.per_image import LabelFile, Reader
from dronedet_core.data.formats.voc import parse_voc
from dronedet_core.data.images import Pixels
from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.data.tree import Listing, paths

BORDER, WITH_BORDER, _WITHOUT = 100, (840, 712), (640, 512)
_NAMES = ("car", "truck", "bus", "van", "freight_car")
_CLASSES = [Category(id=id, name=name) for id, name in enumerate(_NAMES, 1)]
_IDS = {category.key: category.id for category in _CLASSES}
_MISSPELT = {"ferightcar": "freightcar", "feright": "freightcar", "truvk": "truck"}


def infrared_side(listing: Listing, ending: str) -> Listing:
    """Folders such as trainimgr and trainlabelr; trainimg and trainlabel hold the visible side."""
    return {at: names for at, names in listing.items() if at.name.lower().endswith(ending)}


def is_dronevehicle(labels: Listing) -> bool:
    """By its folders' names, or else by polygons on images of its size."""
    if infrared_side(labels, "labelr"):
        return True
    texts = (path.read_bytes() for path, _ in zip(paths(labels), range(20), strict=False))
    return any(all(mark in text for mark in (b"<x4>", b">840<", b">712<")) for text in texts)


def _parse(path: Path, notes: Notes) -> LabelFile:
    labels, boxes = parse_voc(path, notes), []
    for box in labels.boxes:
        key = Category(id=0, name=str(box.category)).key
        notes.add("misspelt class names mended", path.name, key in _MISSPELT)
        if id := _IDS.get(_MISSPELT.get(key, key)):
            boxes.append(box._replace(category=id))
        else:
            notes.add("boxes of no known class, taken as ignore regions", path.name)
            boxes.append(box._replace(kind=Kind.REGION))
    return LabelFile(boxes, labels.size)


def _crop(picture: Picture, labels: LabelFile) -> Iterable[Box]:
    if picture.size == WITH_BORDER:
        picture.size, picture.origin = _WITHOUT, (BORDER, BORDER)
        picture.read = partial(_read_inside, picture.read)
    elif (picture.size, labels.size) == (_WITHOUT, WITH_BORDER):  # only the image was cropped
        return [Box._make([*(v - BORDER for v in box[:4]), *box[4:]]) for box in labels.boxes]
    return labels.boxes


def _read_inside(read: PixelSource, reading: Reading = AS_IS) -> Pixels:
    return read(reading)[BORDER:-BORDER, BORDER:-BORDER].copy()


DRONEVEHICLE = Reader("dronevehicle", _parse, lambda used: _CLASSES, _crop)
