"""Open what a user names as DATA: a label file, a data set's folder, or "sim"."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from dronedet_core.data.dataset import Dataset, Note
from dronedet_core.data.folder_names import SPLITS, UNSPLIT, split_in
from dronedet_core.data.formats.recognise import NoLabelsError, find_splits
from dronedet_core.data.formats.split_lists import is_list, set_of_list
from dronedet_core.data.splits import agree, apart_from, files_of, hold_out, join
from dronedet_core.data.tree import Tree, paths
from dronedet_core.errors import InputError

log = logging.getLogger(__name__)

Data = str | os.PathLike[str]
Split = Literal["train", "val", "test", "all"]

SIMULATOR = "sim"
_SIMULATOR_SEED_AND_FRAMES = {"train": (1, 600), "val": (2, 60)}


def open_dataset(data: Data, split: Split = "val") -> Dataset:
    """What to train on, what to score on, or everything. A label file is always used whole."""
    if split == "test":
        if data == SIMULATOR or not (test := _Found(Path(data))._first("test")):
            raise InputError(f"{data} has no test split with images.")
        return _warned(test)
    if data == SIMULATOR:
        return join(list(open_splits(data).values())) if split == "all" else _simulated(split)
    if split == "train":
        return open_training(data)[0]
    found = _Found(Path(data))
    return _warned(found.for_scoring() if split == "val" else found.everything())


def open_validation(data: Data) -> Dataset | None:
    """What training on `data` is validated on, if anything. `open_training` gives both parts."""
    return _simulated("val") if data == SIMULATOR else open_training(data)[1]


def open_training(data: Data, val: Data | None = None) -> tuple[Dataset, Dataset | None]:
    """What to train and to validate on, each read once. Given `val`, nothing is held out."""
    if data == SIMULATOR:
        return _simulated("train"), open_dataset(val or SIMULATOR)
    train, own = _Found(Path(data)).for_training(validated=val is None)
    return _warned(train), open_dataset(val) if val is not None else own and _warned(own)


def open_splits(data: Data) -> dict[str, Dataset]:
    """Every split, found or made, with the same classes. Notes are left to the caller."""
    if data == SIMULATOR:
        return {split: _simulated(split) for split in _SIMULATOR_SEED_AND_FRAMES}
    return _Found(Path(data)).splits()


def open_uploaded(folder: Path) -> Dataset:
    """Loose images and labels, whole. No path in a label file leads out of `folder`."""
    try:
        dataset = _Found(folder, sealed=True).everything()
    except InputError as error:  # the folder's place is the server's business
        message = str(error).replace(f"{folder}{os.sep}", "").replace(str(folder), "The upload")
        raise InputError(message) from error
    if not (frames := tuple(frame for frame in dataset.frames if not frame.problem)):
        raise InputError("The upload has none of the images that its label file lists.")
    return replace(dataset, name="uploaded files", frames=frames)


class _Found:
    """A set's splits, and which of them serves which purpose."""

    def __init__(self, path: Path, sealed: bool = False) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist; give a label file, a set's folder, or 'sim'.")
        self.path, self._cause = path, ""
        self._name = "/".join(path.resolve().parts[-1 if path.is_dir() else -2 :])
        listed = split_in(path.stem) if path.is_file() and is_list(path) else None
        self._tree = tree = Tree(set_of_list(path) if listed else path, sealed)
        tree.named_list = path.absolute() if listed else None
        self._unread = {s: read for s, read in find_splits(tree).items() if listed in (s, None)}
        # Whoever names one split, or one split's labels, means all of it.
        self._is_labels = bool(tree.labels_only or listed) and len(self._unread) == 1
        self._is_split = tree.split is not None and len(self._unread) == 1
        if tree.split and self._is_split and not listed:
            self._unread = {tree.split: next(iter(self._unread.values()))}
        elif UNSPLIT in self._unread and len(self._unread) > 1 and "train" not in self._unread:
            self._unread["train"] = self._unread.pop(UNSPLIT)

    def for_training(self, validated: bool) -> tuple[Dataset, Dataset | None]:
        alone = self._is_labels or self._is_split
        train = self._first(*(self._unread if alone else ("train", UNSPLIT)))
        if train is None:
            raise self._lacking(
                "has no train split; to train on another, name its own folder or label file"
            )
        if not validated or self._is_labels:
            return train, None
        if not alone and (val := self._first("val")):
            train, val = agree([apart_from(train, val), val])
            return train, val
        return self._hold_out(train) or (train, None)

    def for_scoring(self) -> Dataset:
        if dataset := self._first("val"):
            return dataset
        if dataset := self._first("test"):
            if not (self._is_labels or self._is_split):
                log.warning(f"{self._name} has no val split, so its test split is used.")
            return dataset
        if not (dataset := self._first("train", UNSPLIT)):
            raise self._lacking("has no image that can be read")
        made = None if self._is_labels or self._is_split else self._hold_out(dataset)
        return replace(made[1], notes=dataset.notes) if made else dataset

    def splits(self) -> dict[str, Dataset]:
        splits = self._with_unlisted(self._all())
        pool = splits.get("train") or splits.get(UNSPLIT)
        whole = self._is_labels or self._is_split or "val" in splits
        if pool and not whole and (made := self._hold_out(pool, quiet=True)):
            others = {split: own for split, own in splits.items() if own is not pool}
            return {"train": made[0], "val": made[1]} | others
        return splits

    def everything(self) -> Dataset:
        return replace(join(list(self._all().values())), name=self._name)

    def _all(self) -> dict[str, Dataset]:
        splits = {s: dataset for s in (*SPLITS, UNSPLIT) if (dataset := self._first(s))}
        if not splits:
            raise self._lacking("has no image that can be read")
        if {"train", "val"} <= splits.keys():
            splits["train"] = apart_from(splits["train"], splits["val"])
        return dict(zip(splits, agree(list(splits.values())), strict=True))

    def _with_unlisted(self, splits: dict[str, Dataset]) -> dict[str, Dataset]:
        """Count the folder's images that no JSON file lists. Other readers count their own."""
        split, first = next(iter(splits.items()))
        if first.format not in ("coco", "hit-uav") or self._tree.labels_only or self._is_labels:
            return splits
        listed = set().union(*map(files_of, splits.values()))
        if not (rest := [path for path in paths(self._tree.images) if path not in listed]):
            return splits
        note = Note("images that no label file lists", len(rest), self._tree.name(rest[0]))
        return splits | {split: replace(first, notes=(*first.notes, note))}

    def _first(self, *splits: str) -> Dataset | None:
        """The first of these splits that has any frames."""
        for split in filter(self._unread.__contains__, splits):
            dataset = self._unread[split]()
            if not dataset.frames:
                self._cause = f" ({dataset.notes[-1]})" if dataset.notes else ""
                continue
            if not dataset.classes:
                raise InputError(f"{self.path} names no class, and its label files hold no box.")
            alone = split == UNSPLIT or self._is_labels or self._is_split
            return replace(dataset, name=self._name if alone else f"{self._name}/{split}")
        return None

    def _lacking(self, what: str) -> InputError:
        if self._tree.pictures_only and not any(
            (own := read()).frames or own.notes for read in self._unread.values()
        ):
            return NoLabelsError(
                f"{self.path} holds no label file, and none nearby lists its images."
            )
        return InputError(f"{self.path} {what}{self._cause}.")

    def _hold_out(self, dataset: Dataset, quiet: bool = False) -> tuple[Dataset, Dataset] | None:
        if not (made := hold_out(dataset)):
            return None
        train, val = made
        if not quiet:
            log.warning(
                f"{self._name} has no val split, so {len(val.frames):,} of its "
                f"{len(dataset.frames):,} images are held out of training, and only they are "
                "scored. To use all, name its label file or its folder of labels."
            )
        return train, replace(val, name=f"{self._name}, held-out part", held_out=True)


def _warned(dataset: Dataset) -> Dataset:
    for note in dataset.notes:
        log.warning(f"{dataset.name}: {note}")
    return dataset


def _simulated(split: str) -> Dataset:
    from dronedet_core.data.simulated import simulate_stills, simulated_dataset
    from dronedet_core.data.simulator import SceneSettings

    seed, frames = _SIMULATOR_SEED_AND_FRAMES[split]
    scenes = simulate_stills(seed, frames, SceneSettings())
    return simulated_dataset(tqdm(scenes, "Simulating", frames, leave=False, disable=None))
