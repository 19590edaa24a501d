"""The files in and around the path that a user names, listed once."""

import os
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from dronedet_core.data.folder_names import (
    is_for_images,
    is_for_labels,
    is_standard,
    natural,
    split_in,
    split_of,
    words,
)
from dronedet_core.data.images import ANNOTATED, IMAGE_SUFFIXES
from dronedet_core.data.video import VIDEO_SUFFIXES
from dronedet_core.errors import InputError

YAML_SUFFIXES = (".yaml", ".yml")
_NEVER_DATA = (".", "__MACOSX", "lost+found", "node_modules", "site-packages")

Listing = dict[Path, list[str]]  # each folder's files


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def suffix(name: str) -> str:
    return name[len(stem(name)) :].lower()


def list_files(folder: Path, deep: bool = True, links: bool = True) -> Listing:
    """The files below `folder`, in order, without hidden files and archive debris."""
    if deep and Path.home().resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds all of your files; name one set's folder or label file.")
    listing: Listing = {}

    def visit(place: Path, above: tuple[Path, ...]) -> None:
        if (real := place.resolve()) in above:  # a link back to where we came from
            return
        entries = [entry for entry in _entries(place) if links or not entry.is_symlink()]
        listing[place] = [entry.name for entry in entries if not entry.is_dir()]
        for entry in entries if deep else ():
            if entry.is_dir():
                visit(place / entry.name, (*above, real))

    visit(folder, ())
    return listing


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(_NEVER_DATA)]
    shown = [entry for entry in shown if not stem(entry.name).endswith(ANNOTATED)]
    return sorted(shown, key=lambda entry: natural(entry.name))


def having(listing: Listing, suffixes: Collection[str]) -> Listing:
    kept = {at: [n for n in names if suffix(n) in suffixes] for at, names in listing.items()}
    return {folder: names for folder, names in kept.items() if names}


def paths(listing: Listing) -> Iterator[Path]:
    return (folder / name for folder, names in listing.items() for name in names)


def shared_depth(one: Path, other: Path) -> int:
    """How many folders two paths have in common, from the top."""
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one.parts, other.parts)))


class Tree:
    """Where a set's labels and pictures may be.

    Naming only one half of a set, such as labels/val, brings in the other half from the folders
    around it. A `sealed` tree has nothing but the plain files directly in its folder.
    """

    def __init__(self, path: Path, sealed: bool = False) -> None:
        self.path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps the name it was given)
        self.sealed = sealed
        is_folder = self.path.is_dir()
        self.folder = self.path if is_folder else self.path.parent
        self.above = [] if sealed else [self.folder.parent]
        while 0 < len(self.above) < 3 and is_standard(self.above[-1].name):
            self.above.append(self.above[-1].parent)
        self.inside = {self.folder: [self.path.name]}
        if is_folder:
            self.inside = list_files(self.folder, deep=not sealed, links=not sealed)
        self.labels_only = not having(self.inside, {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})
        self.labels_only &= suffix(self.path.name) not in YAML_SUFFIXES  # it says where they are
        self.pictures_only = False
        self.named_list: Path | None = None  # such as val.txt, if only its images are wanted
        self.root = self.above[-1] if self.above and self.labels_only else self.folder
        self._labels = self.inside

    def look_around_for_labels(self) -> None:
        """For a folder of pictures alone. Labels with pictures of their own are another set's."""
        if len(self.above) == 1 and not any(map(is_standard, words(self.folder.name))):
            nearby = _entries(self.above[0]) if os.access(self.above[0], os.R_OK) else []
            if any(entry.is_dir() and is_for_images(entry.name) for entry in nearby):
                return
        around = self._around(labels=True)
        stems = {at: set(map(stem, names)) for at, names in having(around, IMAGE_SUFFIXES).items()}
        self.pictures_only, self.root = True, self.above[-1]
        self._labels = {
            at: [name for name in names if stem(name) not in stems.get(at, ())]
            for at, names in around.items()
        }

    def labels(self, *suffixes: str) -> Listing:
        return having(self._labels, suffixes)

    @cached_property
    def images(self) -> Listing:
        return having(self._pictures, IMAGE_SUFFIXES)

    @cached_property
    def videos(self) -> Listing:
        return having(self._pictures, VIDEO_SUFFIXES)

    def has_image_for(self, name: str) -> bool:
        return stem(name).casefold() in self._stems

    @cached_property
    def _stems(self) -> set[str]:
        return {stem(name).casefold() for names in self.images.values() for name in names}

    def include(self, folder: Path) -> None:
        """Add a folder that a data.yaml points at, which may lie anywhere."""
        if not (self.path.is_dir() and folder in self.inside) and folder.is_dir():
            listing = list_files(folder)
            self._labels = self._labels | listing
            self.images.update(having(listing, IMAGE_SUFFIXES))
            self.__dict__.pop("_stems", None)

    def notices(self, *suffixes: str) -> list[Path]:
        """Files that may describe the whole set, such as data.yaml, nearest first."""
        found = list(paths(self.labels(*suffixes)))
        partial = is_standard(self.folder.name) or self.split or self.pictures_only
        for folder in [self.folder] * (self.path != self.folder) + self.above * bool(partial):
            if os.access(folder, os.R_OK):
                found += paths(having(list_files(folder, deep=False), suffixes))
        return list(dict.fromkeys(found))

    @cached_property
    def split(self) -> str | None:
        """The split that the path itself names."""
        names = [self.folder.name]
        for folder in self.above:
            if is_standard(folder.name) or is_standard(names[-1]):
                names.append(folder.name)
        in_name = split_in(self.path.stem) if self.path.suffix.lower() == ".json" else None
        return in_name or split_of(names)

    def parts(self, path: Path) -> tuple[str, ...]:
        """The steps from the set's root down to `path`."""
        return tuple(part for part in Path(os.path.relpath(path, self.root)).parts if part != "..")

    def name(self, path: Path) -> str:
        return "/".join(self.parts(path)) or path.name

    def split_at(self, folder: Path) -> str | None:
        return split_of(self.parts(folder))

    @cached_property
    def _pictures(self) -> Listing:
        if not self.labels_only or self.sealed:
            return self.inside
        return self._around(labels=False)

    def _around(self, labels: bool) -> Listing:
        """Nearby folders of labels; or else those of any standard name, and a glance into others.

        Never everything nearby: the path may lie in a home folder, among unrelated sets.
        """
        listing = dict(self.inside)
        standard = is_standard(self.folder.name) or len(self.above) > 1
        for folder in (self.folder, *self.above):
            if not os.access(folder, os.R_OK):
                continue
            listing |= list_files(folder, deep=False)
            for entry in _entries(folder):
                deep = (is_for_labels if labels else is_standard)(entry.name)
                wanted = deep or (not labels and (standard or folder == self.folder))
                if wanted and entry.is_dir() and os.access(entry, os.R_OK):
                    listing |= list_files(folder / entry.name, deep)
        return listing
