"""MOT: one text file for each video or folder of frames."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from dronedet_core.data.dataset import Category, Dataset, Note
from dronedet_core.data.folder_names import UNSPLIT, is_standard
from dronedet_core.data.formats import visdrone
from dronedet_core.data.formats.clips import add_clip
from dronedet_core.data.formats.collector import Box, Collector, Kind, Notes, Splits
from dronedet_core.data.formats.split_lists import is_list
from dronedet_core.data.formats.text import first_row, listed_names, read_rows, unnamed, whole
from dronedet_core.data.tree import Tree, paths, shared_depth
from dronedet_core.errors import InputError

_Rows = list[tuple[int, Box]]  # a frame's number, and a box


def find_mot(tree: Tree) -> Splits:
    notes = Notes()
    if not tree.labels(".txt") or not (sources := _pair(tree, notes)):
        return {}
    # VisDrone's videos have MOT's first columns, and then those of its stills.
    is_visdrone = any(
        at.parent.name == "sequences" and len(first_row(file)) == 10 for file, at in sources.items()
    )
    parse = _visdrone_row if is_visdrone else _row
    rows = {file: read_rows(file, parse, "frame,id,left,top,width,height") for file in sources}
    if is_visdrone:
        rows = {
            f: [r for r in own if visdrone.is_evaluated(r[1], f, notes)] for f, own in rows.items()
        }
    by_split = defaultdict(list)
    for file, source in sources.items():
        by_split[tree.split_at(file.parent) or tree.split_at(source.parent) or UNSPLIT].append(file)
    classes = visdrone.CLASSES if is_visdrone else _classes(tree, rows)
    ids = {category.id for category in classes}

    def read(files: list[Path], notes: tuple[Note, ...]) -> Dataset:
        collector = Collector("mot", tree.path, notes)
        collector.use(classes)
        for file in files:
            boxes = defaultdict(list)
            for number, box in rows[file]:
                if box.category not in ids and box.kind == Kind.CROWD:  # such as a reflection
                    only = box._replace(category=classes[0].id) if len(ids) == 1 else None
                    box = only or box._replace(kind=Kind.REGION)
                boxes[number].append(box)
            # MOT17 has each clip three times, once for each of its detectors.
            clip = re.sub(r"-(DPM|FRCNN|SDP)\b", "", tree.name(sources[file]))
            add_clip(collector, tree, sources[file], boxes, clip)
        return collector.dataset()

    items = enumerate(by_split.items())
    return {split: partial(read, files, () if n else notes.all()) for n, (split, files) in items}


def _row(row: list[str]) -> tuple[int, Box]:
    x, y, width, height = map(float, row[2:6])
    kind = Kind.CROWD if row[6:] and float(row[6]) == 0 else Kind.OBJECT
    # With ten columns, the last three are a position in the world, or -1.
    has_class = len(row) in (8, 9) or (len(row) == 10 and float(row[9]) == -1)
    category = whole(row[7]) if has_class else -1
    return _frame(row), Box(x, y, x + width, y + height, 1 if category < 0 else category, kind)


def _visdrone_row(row: list[str]) -> tuple[int, Box]:
    return _frame(row), visdrone.visdrone_box(row[2:])


def _frame(row: list[str]) -> int:
    if (number := whole(row[0])) < 1:
        raise InputError(f"is of frame {number}, but MOT counts frames from 1")
    return number


def _classes(tree: Tree, rows: dict[Path, _Rows]) -> list[Category]:
    used = {int(b.category) for own in rows.values() for _, b in own if b.kind == Kind.OBJECT}
    first = next(iter(rows))
    names = listed_names(tree)
    if not names and used == {1} and re.search(r"\bMOT\d\d-", "/".join(first.parts[-3:])):
        names = ["pedestrian"]
    if not names:
        return unnamed(used or {1}, "/".join(first.parts[-3:]))
    classes = {id: Category(id=id, name=name) for id, name in enumerate(names, int(0 not in used))}
    if unknown := used - classes.keys():
        raise InputError(f"{tree.path} has boxes of class {min(unknown)}, which it does not name.")
    return list(classes.values())


def _pair(tree: Tree, notes: Notes) -> dict[Path, Path]:
    """Each label file's video or folder of frames."""
    sources = [*tree.images, *paths(tree.videos)]
    named, held = defaultdict(list), defaultdict(list)
    for source in sources:
        is_folder = source in tree.images
        named[source.name if is_folder else source.stem].append(source)
        held[source.parent].append(source)
        held[source].append(source)
        if is_folder and is_standard(source.name):
            named[source.parent.name].append(source)
    texts = paths(tree.labels(".txt"))
    files = [f for f in texts if not tree.has_image_for(f.name) and _holds_tracks(f, named)]
    pairs = {}
    for file in files:
        options = named[file.stem]
        if file.name == "gt.txt":
            options = held[file.parent.parent if file.parent.name == "gt" else file.parent]
        if not options and len(files) == len(sources) == 1 and len(first_row(file)) != 8:
            options = sources
        split = tree.split_at(file.parent)
        options = [at for at in options if not split or tree.split_at(at) in (split, None)]
        if options:
            pairs[file] = max(options, key=lambda at: shared_depth(at, file))
        elif not tree.pictures_only:
            notes.add("label files left out for having no video or frames", tree.name(file))
    taken = set(pairs.values())
    for source in sources if not tree.labels_only else ():
        notes.add("clips left out for having no labels", tree.name(source), source not in taken)
    return pairs


def _holds_tracks(path: Path, named: dict[str, list[Path]]) -> bool:
    # Detections are no labels, and nor is the first frame that a tracker is given to start from.
    if path.name == "det.txt" or "FirstFrameOnly" in path.parent.name:
        return False
    if path.name == "gt.txt" or (path.stem in named and not path.stat().st_size):
        return not is_list(path)
    row = first_row(path)
    try:
        return len([whole(row[0]), whole(row[1]), *map(float, row[2:])]) > 5
    except (ValueError, IndexError):
        return False
