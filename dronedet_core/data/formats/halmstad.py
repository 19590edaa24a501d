"""Halmstad: a MATLAB groundTruth object beside each video."""

import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

from tqdm import tqdm

from dronedet_core.data.dataset import Category, Dataset, Note
from dronedet_core.data.folder_names import UNSPLIT, split_in
from dronedet_core.data.formats.clips import add_clip
from dronedet_core.data.formats.collector import Box, Collector, Notes, Splits
from dronedet_core.data.json_file import read_json
from dronedet_core.data.tree import Tree, paths
from dronedet_core.errors import InputError

_ENDING = "_LABELS.mat"
_NAMES = ("airplane", "bird", "drone", "helicopter")
_CLASSES = [Category(id=id, name=name) for id, name in enumerate(_NAMES, 1)]


def find_halmstad(tree: Tree) -> Splits:
    files = [path for path in paths(tree.labels(".mat")) if path.name.endswith(_ENDING)]
    files = [path for path in files if path.name.startswith("IR_")] or files  # V_ is visible light
    if not files:
        return {}
    videos = {path.stem: path for path in paths(tree.videos)}
    listed, notes, by_split = _listed_splits(tree, files[0]), Notes(), defaultdict(list)
    for file in files:
        clip = file.name.removesuffix(_ENDING)
        if clip not in videos:
            notes.add("label files left out for having no video", tree.name(file))
        elif "train" in listed.values() and clip not in listed:
            notes.add("clips left out because splits.json does not list them", clip)
        else:
            split = listed.get(clip) or tree.split_at(file.parent) or UNSPLIT
            by_split[split].append((file, videos[clip]))
    for clip, video in videos.items() if not tree.labels_only else ():
        lone = video.parent == files[0].parent and not video.with_name(clip + _ENDING).exists()
        notes.add("clips left out for having no labels", tree.name(video), lone)
    return {
        split: partial(_read, tree, clips, () if index else notes.all())
        for index, (split, clips) in enumerate(by_split.items())
    }


def _listed_splits(tree: Tree, file: Path) -> dict[str, str]:
    """Each clip's split. splits.json lies beside the Data/Video_IR folder, or nearer."""
    places = (folder / "splits.json" for folder in file.parents[:3])
    path = (
        next(filter(Path.is_file, places), None) if tree.path.is_dir() and not tree.sealed else None
    )
    splits = read_json(path, dict[str, list[str]], "a list of each split's clips") if path else {}
    return {clip: split for name in splits if (split := split_in(name)) for clip in splits[name]}


def _read(tree: Tree, clips: list[tuple[Path, Path]], notes: tuple[Note, ...]) -> Dataset:
    collector = Collector("halmstad", tree.path, notes)
    collector.use(_CLASSES)
    for file, video in tqdm(clips, "Reading labels", unit="clip", leave=False, disable=None):
        add_clip(collector, tree, video, _boxes(file), video.stem)
    return collector.dataset()


def _boxes(path: Path) -> dict[int, list[Box]]:
    from matio import load_from_mat

    boxes = defaultdict(list)
    try:
        with warnings.catch_warnings(action="ignore"):  # about objects that it then fails to give
            truth = load_from_mat(str(path))["gTruth"]
        table = truth.properties["any"]["LabelData"][0, 0].ravel()
        columns = {name.lower(): name for name in table.dtype.names if name != "Time"}
        for name, column in columns.items():
            id = _NAMES.index(name) + 1
            for number, cell in enumerate(table[column], 1):
                for x, y, width, height in cell.reshape(-1, 4).tolist():
                    # MATLAB counts pixels from 1.
                    boxes[number].append(Box(x - 1, y - 1, x - 1 + width, y - 1 + height, id))
    except Exception as error:  # mat-io has no error of its own for a damaged file
        raise InputError(f"{path} is not a Halmstad label file, or is damaged.") from error
    return boxes
