"""What the formats with one label file for each image share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dronedet_core.data.dataset import Category, Dataset, Note
from dronedet_core.data.folder_names import UNSPLIT
from dronedet_core.data.formats.collector import Box, Collector, Notes, Picture, Size, Splits
from dronedet_core.data.formats.pairing import Pairs
from dronedet_core.data.formats.split_lists import Members, split_of_each
from dronedet_core.data.tree import Listing, Tree, stem


@dataclass(frozen=True, slots=True)
class LabelFile:
    boxes: Sequence[Box] = ()
    size: Size | None = None  # the image's, if the file states it


def _as_written(picture: Picture, labels: LabelFile) -> Iterable[Box]:
    return labels.boxes


@dataclass(frozen=True)
class Reader:
    format: str
    parse: Callable[[Path, Notes], LabelFile]
    # Given the ids that boxes use. None where boxes name their class, which is then numbered.
    classes: Callable[[set], Sequence[Category]] | None = None
    place: Callable[[Picture, LabelFile], Iterable[Box]] = _as_written  # in the file's pixels


_Image = tuple[Path, str, Path | None]  # its file, its name in the set, and its label file


def read_per_image(
    tree: Tree, reader: Reader, labels: Listing, pairs: Pairs, members: Members, left_out: Notes
) -> Splits:
    """Parse every label file now, since all decide the classes; images wait for their split."""
    images = _by_split(tree, pairs, split_of_each(members, left_out), left_out)
    notes = {split: Notes() for split in images}
    parsed = {
        file: reader.parse(file, notes[split])
        for split in images
        for *_, file in images[split]
        if file
    }
    paired = {file for files in pairs.values() for file in files.values()}
    for folder, names in labels.items() if not tree.pictures_only else ():
        if lone := [folder / name for name in names if folder / name not in paired]:
            own = notes.get(tree.split_at(folder) or "", left_out)
            own.add("label files left out for having no image", tree.name(lone[0]), len(lone))
    used = {box.category for file in parsed.values() for box in file.boxes}

    def read(split: str, notes: tuple[Note, ...]) -> Dataset:
        collector = Collector(reader.format, tree.path, notes)
        if reader.classes:
            collector.use(reader.classes(used))
        else:
            collector.use_names(map(str, used))
        for path, name, file in images[split]:
            collector.notes.add("images with no label file, taken as empty", name, not file)
            own = parsed[file] if file else LabelFile()
            if picture := collector.picture(path, stem(path.name), name, own.size):
                collector.add(picture, reader.place(picture, own))
        return collector.dataset()

    first = "train" if "train" in images else next(iter(images), None)
    return {s: partial(read, s, notes[s].all() + left_out.all() * (s == first)) for s in images}


def _by_split(
    tree: Tree, pairs: Pairs, listed: dict[Path, str], left_out: Notes
) -> dict[str, list[_Image]]:
    """Lists decide an image's split; or else the name of its folder, or of its labels'."""
    splits = defaultdict(list)
    closed = set(listed.values())
    for folder, names in tree.images.items():
        names = [name for name in names if not tree.named_list or folder / name in listed]
        files, prefix = pairs.get(folder, {}), "".join(f"{part}/" for part in tree.parts(folder))
        named = tree.split_at(folder)
        homes = {home: tree.split_at(home) for home in {file.parent for file in files.values()}}
        # Labels named without their images may cover only a part of the folder.
        covered = files and tree.path.is_dir() and (named or not any(homes.values()))
        for name in names:
            path, file = folder / name, files.get(name)
            if tree.labels_only and not (file or covered):
                continue
            if not files and path not in listed:
                left_out.add("images left out because their folder has no labels", prefix + name)
                continue
            split = named or (homes[file.parent] if file else None)
            split = listed.get(path) or (split if split not in closed else None)
            splits[split or UNSPLIT].append((path, prefix + name, file))
    for split, images in list(splits.items()):
        unlisted = split == UNSPLIT and "train" in splits
        if unlisted or not any(file for *_, file in images):
            cause = "no split lists them" if unlisted else "their split has no labels"
            left_out.add(f"images left out because {cause}", images[0][1], len(splits.pop(split)))
    return dict(splits)
