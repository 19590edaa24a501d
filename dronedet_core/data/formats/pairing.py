"""Match label files to images by their stems, however the folders are arranged."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from dronedet_core.data.folder_names import own_words
from dronedet_core.data.tree import Listing, Tree, shared_depth, stem
from dronedet_core.errors import InputError

_INFRARED = {"infrared", "ir", "thermal", "lwir"}
_MASKS = {"mask", "masks", "segmentation"}

Pairs = dict[Path, dict[str, Path]]
_Distance = tuple[bool, int, int, bool, bool, bool]


@dataclass(frozen=True, eq=False)
class _Folder:
    path: Path
    own: tuple[str, ...]
    split: str | None
    files: dict[str, list[str]]  # by stem, whatever its case
    taken: dict[str, tuple[_Distance, Path]]  # the stems that have a partner, and its folder


def pair(tree: Tree, labels: Listing, images: Listing) -> Pairs:
    """For each folder of images that has any labels, its images' label files.

    Stems repeat between splits, clips and cameras, so the folders most alike are matched first.
    """
    label_folders = [_folder(tree, *item) for item in labels.items()]
    image_folders = [_folder(tree, *item) for item in images.items()]
    image_folders = [f for f in image_folders if f.path in labels or _MASKS.isdisjoint(f.own)]
    twins = defaultdict(list)
    for folder in image_folders:
        twins[folder.own, folder.split].append(folder)
    found: Pairs = defaultdict(dict)
    _match([(a, b) for a in label_folders for b in twins[a.own, a.split]], found)
    spare = [
        [f for f in side if len(f.taken) < len(f.files)] for side in (label_folders, image_folders)
    ]
    alone = len(label_folders) == len(image_folders) == 1
    _match([(a, b) for a in spare[0] for b in spare[1] if _may_pair(a, b, alone)], found)
    return dict(found)


def _folder(tree: Tree, path: Path, names: list[str]) -> _Folder:
    files = defaultdict(list)
    for name in names:
        files[unicodedata.normalize("NFC", stem(name)).casefold()].append(name)
    return _Folder(path, own_words(tree.parts(path)), tree.split_at(path), dict(files), {})


def _may_pair(a: _Folder, b: _Folder, alone: bool) -> bool:
    """Not if they name different splits, or different things such as clips."""
    if (a.own, a.split) == (b.own, b.split):  # twins have had their turn
        return False
    nested = set(a.own) <= set(b.own) or set(b.own) <= set(a.own)
    return (nested or alone) and (a.split == b.split or None in (a.split, b.split))


def _distance(a: _Folder, b: _Folder) -> _Distance:
    shared = shared_depth(a.path, b.path)
    odd_words = len(set(a.own) ^ set(b.own))
    crossed = a.path.name.endswith("labelr") != b.path.name.endswith("imgr")  # DroneVehicle's sides
    visible = _INFRARED.isdisjoint(b.own)
    return a.own != b.own, odd_words, -shared, a.split != b.split, visible, crossed


def _match(pairs: list[tuple[_Folder, _Folder]], found: Pairs) -> None:
    for labels, images in sorted(pairs, key=lambda pair: _distance(*pair)):
        distance, shared = _distance(labels, images), labels.files.keys() & images.files.keys()
        for one, other in ((labels, images), (images, labels)):
            for key in sorted(shared & one.taken.keys()):
                if one.taken[key][0] == distance:
                    raise InputError(
                        f"{one.path / one.files[key][0]} has namesakes in both {one.taken[key][1]} "
                        f"and {other.path}; name the folder to use."
                    )
        free = shared - labels.taken.keys() - images.taken.keys()
        if len(free) <= len(shared) / 2:  # a second copy of something, such as masks or results
            continue
        for key in free:
            labels.taken[key], images.taken[key] = (distance, images.path), (distance, labels.path)
            for name in images.files[key]:
                exact = (file for file in labels.files[key] if stem(file) == stem(name))
                found[images.path][name] = labels.path / next(exact, labels.files[key][0])
