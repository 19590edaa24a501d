"""Open what a user names as DATA: a label file, a data set's folder, or "sim"."""

import logging
import os
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from dronedet_core.data.coco import read_coco
from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError

log = logging.getLogger(__name__)

Split = Literal["train", "val"]

SIMULATOR = "sim"
_SIMULATOR_SEED_AND_FRAMES = {"train": (1, 600), "val": (2, 60)}


def open_dataset(data: str | os.PathLike[str], split: Split = "val") -> Dataset:
    """A label file is read as it is; a folder or the simulator gives its `split`."""
    if data == SIMULATOR:
        from dronedet_core.data.simulated import simulate_stills, simulated_dataset
        from dronedet_core.data.simulator import SceneSettings

        seed, frames = _SIMULATOR_SEED_AND_FRAMES[split]
        scenes = simulate_stills(seed, frames, SceneSettings())
        return simulated_dataset(tqdm(scenes, "Simulating", frames, leave=False, disable=None))
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a COCO label file, its folder, or 'sim'.")
    dataset = read_coco(_label_file(path, split) if path.is_dir() else path)
    for note in dataset.notes:
        log.warning(f"{dataset.name}: {note}")
    return dataset


def open_validation(data: str | os.PathLike[str]) -> Dataset | None:
    """The validation split that comes with `data`, if it has one."""
    if data == SIMULATOR or all((Path(data) / f"{s}.json").is_file() for s in ("train", "val")):
        return open_dataset(data, "val")
    return None


def _label_file(folder: Path, split: Split) -> Path:
    files = sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))
    if folder / f"{split}.json" in files:
        return folder / f"{split}.json"
    if not files:
        raise InputError(f"{folder} holds no COCO label file (*.json).")
    if len(files) > 1 or files[0].stem in ("train", "val", "test"):
        names = ", ".join(path.name for path in files)
        raise InputError(f"{folder} has no {split}.json; name the label file to use ({names}).")
    return files[0]
