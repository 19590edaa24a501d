"""Find the images that a file lists by paths which may be relative to anything, or long stale."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path

from dronedet_core.data.folder_names import own_words, split_in
from dronedet_core.data.images import IMAGE_SUFFIXES
from dronedet_core.data.tree import Tree, shared_depth, stem, suffix


def in_usual_place(tree: Tree, labels: Path, names: list[str]) -> list[Path | None] | None:
    """Each name's file, in whichever usual place beside a label file holds most of them."""
    split = split_in(labels.stem) or tree.split_at(labels.parent) or labels.stem
    own = dict.fromkeys([labels.stem.removeprefix("instances_"), split])
    folders = [f for name in own for f in (name, f"images/{name}", f"{name}/images")]
    roots = (labels.parent, labels.parent.parent)
    places = [root / folder for root in roots for folder in (*folders, "", "images")]
    sample = names[:: len(names) // 20 + 1]
    held = [sum(os.path.isfile(at / name) for name in sample) for at in places]  # noqa: PTH113
    place = places[held.index(max(held))]
    return [Path(os.path.normpath(place / name)) for name in names] if max(held) else None


def in_tree(tree: Tree, listing: Path, names: list[str]) -> list[Path | None]:
    """For each name, the tree's image whose path ends most like it, with or without a suffix."""
    index = defaultdict(list)
    for folder, files in tree.images.items():
        prefix, split = "/".join(tree.parts(folder)), tree.split_at(folder)
        for file in files:
            for tail in _tails(f"{prefix}/{file}"):
                index[tail].append((split, folder, file))
    split = split_in(listing.stem) or tree.split_at(listing.parent)
    found = [next((index[tail] for tail in _tails(name) if tail in index), []) for name in names]
    # Splits often number their images alike, so another split's are the last resort.
    own = [[at for at in options if not split or at[0] in (split, None)] for options in found]
    pairs = zip(own if any(own) else found, names, strict=True)
    chosen = [_nearest([at / f for _, at, f in options], name, listing) for options, name in pairs]
    claims = defaultdict(set)
    for path, name in zip(chosen, names, strict=True):
        claims[path].add(name)
    return [path if len(claims[path]) == 1 else None for path in chosen]


def _tails(name: str) -> list[str]:
    """The path without its suffix, then also without its first folder, and so on."""
    plain = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    parts = (stem(plain) if suffix(plain) in IMAGE_SUFFIXES else plain).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _nearest(options: list[Path], name: str, listing: Path) -> Path | None:
    """The one file that is more likely meant than all others."""
    if len(options) < 2:
        return options[0] if options else None

    def likeness(path: Path) -> tuple[bool, int, int]:
        shared = shared_depth(path, listing)
        return name.endswith(path.name), shared, -len(own_words(path.parts[shared:-1]))

    best, second = sorted(options, key=likeness, reverse=True)[:2]
    return best if likeness(best) > likeness(second) else None
