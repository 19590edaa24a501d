"""Ultralytics' data.yaml: the names of the classes, and where each split is."""

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import yaml
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from dronedet_core.data.folder_names import SPLITS
from dronedet_core.data.formats.collector import Notes
from dronedet_core.data.formats.split_lists import Members, listed_images
from dronedet_core.data.formats.text import lines, read_text
from dronedet_core.data.tree import YAML_SUFFIXES, Tree
from dronedet_core.errors import InputError, first_problem


class DataYaml(BaseModel):
    file: Path
    names: list[str] | dict[int, str] = []
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = Field("", validation_alias=AliasChoices("val", "valid"))
    test: str | list[str] = ""
    kpt_shape: list[int] = []

    def classes(self) -> dict[int, str]:
        return self.names if isinstance(self.names, dict) else dict(enumerate(self.names))

    def places(self, split: str) -> list[str]:
        given = getattr(self, split)
        places = [given] if isinstance(given, str) else given
        return [place.replace("\\", "/") for place in places if place not in ("", "null", "~")]


def find_data_yaml(tree: Tree) -> DataYaml | None:
    """The file that was named, or the one that describes the set."""
    if tree.path.suffix.lower() in YAML_SUFFIXES:
        return _read(tree.path)
    files = [path for path in tree.notices(*YAML_SUFFIXES) if _describes_data(path)]
    files.sort(key=lambda path: (len(path.parts), path.stem not in ("data", "dataset")))
    inside = [path for path in files if path.is_relative_to(tree.folder)]
    configs = [_read(path) for path in inside or files[-1:]]
    for other in configs[1:]:
        is_main = configs[0].file.stem == "data" and configs[0].file.parent == tree.folder
        if other.classes() != configs[0].classes() and not is_main:
            raise InputError(
                f"{configs[0].file} and {other.file} list different classes; name the one to use."
            )
    return configs[0] if configs else None


def _describes_data(path: Path) -> bool:
    return path.stem == "data" or bool(re.search(rb"""\bnames["']?\s*:""", path.read_bytes()))


def _read(path: Path) -> DataYaml:
    try:
        # The base loader makes nothing but text, so a class called "no" stays a name.
        content = yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader)
        if not isinstance(content, dict):
            raise InputError(f"{path} is not a YOLO data file: it has no 'names' or 'train'.")
        return DataYaml.model_validate(content | {"file": path})
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a YOLO data file ({first_problem(error)}).") from error


def yaml_members(tree: Tree, config: DataYaml, notes: Notes) -> Members:
    """Each split's images. They and their labels join the tree, wherever they are."""
    members: Members = defaultdict(set)
    # A copied set's file still points at the original, but whoever names the copy means the copy.
    entries = [entry for split in ("train", "val") for entry in config.places(split)]
    is_copy = tree.path.is_dir() and all(
        _outside(config, entry) and any(map(os.path.exists, _endings(config, entry)))
        for entry in entries
    )
    locate = partial(_locate, config, is_copy=is_copy)
    for split in SPLITS:
        for entry in config.places(split):
            if not (place := locate(entry)):
                notes.add(
                    "splits that the YAML file names, but are missing", entry, split != "test"
                )
            elif place.is_dir():
                _include(tree, place)
                inside = (
                    (at, names) for at, names in tree.images.items() if at.is_relative_to(place)
                )
                members[split] |= {at / name for at, names in inside for name in names}
            else:
                folders = {line.replace("\\", "/").rpartition("/")[0] for _, line in lines(place)}
                for folder in sorted(folders):
                    if found := locate(folder, place.parent):
                        _include(tree, found)
                members[split] |= listed_images(tree, place, notes)
    if not members:
        tree.include(config.file.parent)
    return dict(members)


def _locate(config: DataYaml, entry: str, *homes: Path, is_copy: bool = False) -> Path | None:
    """A path as written, or else its longest ending beside the file: the set has been moved."""
    home, root = config.file.parent, config.path.replace("\\", "/")
    beside = [] if entry.startswith("..") else [at / entry for at in (*homes, home)]
    local = [home / entry.lstrip("./")] if entry.startswith("..") else []  # as Roboflow writes it
    written, endings = [*beside, *local, home / root / entry, home / entry], _endings(config, entry)
    for place in endings + written if is_copy else written + endings:
        if os.path.exists(place):  # noqa: PTH110 (false for a name that is too long)
            return Path(os.path.normpath(place))
    return None


def _endings(config: DataYaml, entry: str) -> list[Path]:
    whole = f"{config.path}/{entry}".replace("\\", "/")
    parts = [part for part in whole.split("/") if part not in ("", ".", "..")]
    return [config.file.parent.joinpath(*parts[start:]) for start in range(len(parts))]


def _outside(config: DataYaml, entry: str) -> bool:
    place = _locate(config, entry)
    return bool(place and not place.is_relative_to(config.file.parent))


def _include(tree: Tree, images: Path) -> None:
    tree.include(images)
    before, found, after = f"{images.as_posix()}/".rpartition("/images/")
    if found:
        tree.include(Path(f"{before}/labels/{after}"))
