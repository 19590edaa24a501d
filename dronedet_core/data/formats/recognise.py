"""Choose the reader from the files that a path holds."""

import re
from collections import defaultdict
from pathlib import Path

from dronedet_core.data.folder_names import UNSPLIT, split_in
from dronedet_core.data.formats.coco import find_coco
from dronedet_core.data.formats.collector import Notes, Splits
from dronedet_core.data.formats.data_yaml import find_data_yaml, yaml_members
from dronedet_core.data.formats.dota import DOTA
from dronedet_core.data.formats.dronevehicle import DRONEVEHICLE, infrared_side, is_dronevehicle
from dronedet_core.data.formats.halmstad import find_halmstad
from dronedet_core.data.formats.mot import find_mot
from dronedet_core.data.formats.pairing import Pairs, pair
from dronedet_core.data.formats.per_image import read_per_image
from dronedet_core.data.formats.split_lists import Members, find_lists, is_list, listed_images
from dronedet_core.data.formats.text import first_row, is_name_file
from dronedet_core.data.formats.visdrone import VISDRONE
from dronedet_core.data.formats.voc import VOC
from dronedet_core.data.formats.yolo import yolo_reader
from dronedet_core.data.tree import YAML_SUFFIXES, Listing, Tree, paths
from dronedet_core.errors import InputError

_READERS = {reader.format: reader for reader in (VISDRONE, DOTA, DRONEVEHICLE, VOC)}
_FORMATS = "COCO, YOLO, Pascal VOC, VisDrone, DOTA, DroneVehicle, HIT-UAV, MOT or Halmstad"


class NoLabelsError(InputError):
    pass


def find_splits(tree: Tree) -> Splits:
    """The splits that the set has, unread. Of several copies of its labels, the richest wins."""
    splits = _find(tree)
    if not splits and tree.above and tree.path.is_dir() and not tree.labels_only:
        tree.look_around_for_labels()
        splits = _find(tree)
    if splits:
        return splits
    if file := next(filter(_has_labels, paths(tree.inside)), None):
        raise InputError(f"No image or video that matches {file} was found beside it.")
    verb = "holds no" if tree.path.is_dir() else "is no"
    raise NoLabelsError(f"{tree.path} {verb} label file of a known format ({_FORMATS}).")


def _has_labels(path: Path) -> bool:
    if path.suffix.lower() == ".xml":
        return b"<annotation>" in path.read_bytes()
    is_text = path.suffix.lower() == ".txt"
    return len(first_row(path)) > 4 if is_text else path.name.endswith("_LABELS.mat")


def _find(tree: Tree) -> Splits:
    finders = (find_coco, find_halmstad, find_mot, _find_per_image)
    return next(filter(None, (find(tree) for find in finders)), {})


def _find_per_image(tree: Tree) -> Splits:
    if tree.path.is_file() and tree.path.suffix.lower() not in (".txt", ".xml", *YAML_SUFFIXES):
        return {}
    config, notes = find_data_yaml(tree), Notes()
    members: Members = {}
    if config and config.file.parent == tree.folder and not (tree.sealed or tree.labels_only):
        members = yaml_members(tree, config, notes)
    candidates = _by_format(tree)
    if tree.path.suffix.lower() in YAML_SUFFIXES and "yolo" in candidates:
        candidates = {"yolo": candidates["yolo"]}
    if infrared_side(candidates.get("dronevehicle", {}), "labelr"):
        if infrared := infrared_side(tree.images, "imgr"):
            tree.images = infrared
        elif tree.pictures_only:  # the visible side was named
            candidates["dronevehicle"] = tree.labels(".xml")
    pairs = {format: pair(tree, labels, tree.images) for format, labels in candidates.items()}
    counts = {format: sum(map(len, found.values())) for format, found in pairs.items()}
    if not any(counts.values()):
        return {}
    format = max((name for name in (*_READERS, "yolo") if name in counts), key=counts.__getitem__)
    reader = _READERS.get(format) or yolo_reader(tree, config)
    _leave_out_other_formats(tree, format, candidates[format], pairs, notes)
    if tree.named_list:
        split = split_in(tree.named_list.stem) or UNSPLIT
        members = {split: listed_images(tree, tree.named_list, notes)}
    members = members or find_lists(tree, candidates[format], notes)
    return read_per_image(tree, reader, candidates[format], pairs[format], members, notes)


def _leave_out_other_formats(
    tree: Tree, format: str, labels: Listing, pairs: dict[str, Pairs], notes: Notes
) -> None:
    """One click changes the format that labelImg saves in. Images saved so are not empty."""
    for other in sorted(pairs.keys() - {format}):
        for folder, files in pairs[other].items():
            own = pairs[format].get(folder, {})
            lost = {n for n, file in files.items() if n not in own and file.parent in labels}
            if lost:
                what = f"images left out because their labels are {other}, not {format}"
                notes.add(what, tree.name(folder / min(lost)), len(lost))
                tree.images[folder] = [name for name in tree.images[folder] if name not in lost]


def _by_format(tree: Tree) -> dict[str, Listing]:
    """The label files of each format that has one for each image."""
    found: dict[str, Listing] = defaultdict(dict)
    if xml := tree.labels(".xml"):
        xml = {at: xml[at] for at in xml if "rotate_xml" not in tree.parts(at)} or xml
        special = is_dronevehicle(xml)
        found["dronevehicle" if special else "voc"] = infrared_side(xml, "labelr") or xml
    undecided: Listing = {}
    for folder, names in tree.labels(".txt").items():
        names = [n for n in names if tree.has_image_for(n) or _is_lone_label(folder / n)]
        row = next(filter(None, (first_row(folder / name) for name in names)), None)
        if row or folder.name == "labelTxt":
            found[_text_format(row) if row else "dota"][folder] = names
        elif names:
            undecided[folder] = names
    for format in [f for f in ("visdrone", "dota", "yolo") if f in found] or ["yolo"]:
        found[format] |= undecided
    return {format: labels for format, labels in found.items() if labels}


def _is_lone_label(path: Path) -> bool:
    """Whether a text file without an image is a label file all the same, and not a README."""
    if is_name_file(path.name) or is_list(path):
        return False
    return not path.stat().st_size or len(first_row(path)) > 4


def _text_format(row: list[str]) -> str:
    if len(row) > 8 and not re.fullmatch(r"[-+.\de]+|nan|inf", row[8], re.IGNORECASE):
        return "dota"
    is_whole = all(re.fullmatch(r"-?\d+(\.0*)?|\d\.\d+e\+\d+", value) for value in row[4:])
    return "visdrone" if len(row) == 8 and is_whole else "yolo"
