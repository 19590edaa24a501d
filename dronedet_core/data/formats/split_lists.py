"""Splits that a set lists, in files such as VOC's ImageSets/Main/val.txt or in a data.yaml."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dronedet_core.data.folder_names import is_standard, split_in
from dronedet_core.data.formats.collector import Notes
from dronedet_core.data.formats.listed_images import in_tree
from dronedet_core.data.formats.text import first_row, lines
from dronedet_core.data.tree import Tree

Members = dict[str, set[Path]]  # each split's images

_LIST = re.compile(r"(autosplit_)?(train|trainval|val|valid|validation|test)\.txt", re.IGNORECASE)


def is_list(path: Path) -> bool:
    return bool(_LIST.fullmatch(path.name)) and len(first_row(path)) < 5


def set_of_list(path: Path) -> Path:
    """The folder of the set that a list belongs to."""
    path = path.absolute()
    return next((at.parent for at in path.parents[:2] if at.name == "ImageSets"), path.parent)


def listed_images(tree: Tree, path: Path, notes: Notes) -> set[Path]:
    names = [line for _, line in lines(path)]
    found = in_tree(tree, path, names)
    for name, image in zip(names, found, strict=True):
        notes.add("images that a split lists, but are missing", name, image is None)
    return set(filter(None, found))


def find_lists(tree: Tree, label_folders: Iterable[Path], notes: Notes) -> Members:
    """What the lists beside these folders hold."""
    if tree.sealed or not tree.path.is_dir():
        return {}
    homes = {tree.folder, *(at.parent for at in label_folders if is_standard(at.name))}
    if tree.split:  # the lists beside one split's folder are mostly of other images
        homes = {home for home in homes if home.is_relative_to(tree.folder)}
    places = [home / sub for home in sorted(homes) for sub in ("ImageSets/Main", "ImageSets", "")]
    members: Members = defaultdict(set)
    for path in (path for place in places for path in sorted(place.glob("[AaTtVv]*.txt"))):
        if is_list(path):
            if path.stem == "trainval" and path.with_stem("train").is_file():
                continue
            images = listed_images(tree, path, Notes() if tree.pictures_only else notes)
            members[split_in(path.stem) or "train"] |= images
    return dict(members)


def split_of_each(members: Members, notes: Notes) -> dict[Path, str]:
    """No image is on two sides: training gives way, unless the other split is all of it."""
    training = members.get("train", set())
    chosen = dict.fromkeys(training, "train")
    for split in ("test", "val"):
        images = members.get(split, set())
        if not training or not training <= images:
            if both := training & images:
                notes.add(
                    f"images listed for train and {split}, kept in {split}", min(both), len(both)
                )
            chosen |= dict.fromkeys(images, split)
        else:
            chosen |= dict.fromkeys(images - training, split)
    return chosen
