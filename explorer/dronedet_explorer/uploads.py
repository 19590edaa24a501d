"""Sort a visitor's files into models, saved results and a source of images."""

import os
import shutil
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from dronedet_core.analysis.comparison import Contender, SavedResults, open_contender
from dronedet_core.data.sources import open_uploaded
from dronedet_core.data.unlabelled import MEDIA_SUFFIXES, open_unlabelled
from dronedet_core.errors import InputError, known_as
from dronedet_explorer.sources import Source

MOST_FILES = 2000
_LABELS = {".json", ".txt", ".xml", ".yaml", ".yml", ".names", ".mat"}
_CHECKPOINTS = {".safetensors", ".pt", ".pth", ".ckpt"}  # pickles get their own refusal


@dataclass(frozen=True)
class Upload:
    source: Source | None
    contenders: list[Contender]


def open_upload(paths: Sequence[Path], device: str | None, earlier: Source | None = None) -> Upload:
    """All or nothing. Labels that come alone are for the images of the `earlier` upload."""
    if len(paths) > MOST_FILES:
        raise InputError(f"The page takes {MOST_FILES:,} files at once; start it with --data.")
    media, labels, contenders = [], [], []
    for path in paths:
        suffix = path.suffix.lower()
        if path.name.startswith("."):
            continue
        if suffix in _CHECKPOINTS:
            with known_as(path, path.name):
                contenders.append(open_contender(path, path.stem, device))
        elif suffix == ".csv" or (suffix == ".json" and _is_a_list(path)):
            folder = _copied([path])
            contenders.append(SavedResults(path.name, folder / path.name))
            _remove_with(contenders[-1], folder)
        elif suffix in _LABELS:
            labels.append(path)
        elif suffix in MEDIA_SUFFIXES:
            media.append(path)
        else:
            raise InputError(
                f"{path.name} is not an image, a video, labels, results or a checkpoint."
            )
    if labels and not media:
        if earlier is None or earlier.folder is None:
            raise InputError(f"Upload {labels[0].name} together with its images, or after them.")
        media = [path for path in earlier.folder.iterdir() if path.suffix.lower() in MEDIA_SUFFIXES]
    if not media and not contenders:
        raise InputError("The upload holds only hidden files.")
    return Upload(_source(media, labels) if media else None, contenders)


def _source(media: Sequence[Path], labels: Sequence[Path]) -> Source:
    folder = _copied([*media, *labels])
    try:
        with known_as(f"{folder}{os.sep}", ""):
            dataset = open_uploaded(folder) if labels else open_unlabelled(folder)
            name = media[0].name if len(media) == 1 else f"{len(media)} uploaded files"
            name += ", labelled" if labels else ""
            source = replace(Source.of(replace(dataset, name=name)), folder=folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
    _remove_with(source.dataset, folder)
    return source


def _copied(paths: Sequence[Path]) -> Path:
    """Gradio serves its own copies to anyone with their address, and deletes them in time."""
    names = [path.name for path in paths]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two of the files are named {twice[0]}; rename one.")
    folder = Path(mkdtemp()).resolve()
    for path in paths:
        shutil.copyfile(path, folder / path.name)
    return folder


def _remove_with(owner: object, folder: Path) -> None:
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)


def _is_a_list(path: Path) -> bool:
    """Results are a JSON list, and labels an object."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096).lstrip().startswith("[")
