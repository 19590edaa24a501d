"""Sort a visitor's files into models, saved results and a source of images."""

import os
import shutil
import weakref
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory, mkdtemp

from dronedet_core.analysis.comparison import Contender, SavedResults
from dronedet_core.data.folder_names import split_of
from dronedet_core.data.sources import open_uploaded
from dronedet_core.data.unlabelled import MEDIA_SUFFIXES, open_unlabelled
from dronedet_core.errors import InputError, known_as
from dronedet_explorer.main_thread import open_for_page
from dronedet_explorer.sources import Source

MOST_FILES = 2000
MOST_UNPACKED = 2**30  # bytes
_LABELS = {".json", ".txt", ".xml", ".yaml", ".yml", ".names", ".mat"}
_CHECKPOINTS = {".safetensors", ".pt", ".pth", ".ckpt"}  # pickles get their own refusal


@dataclass(frozen=True)
class Upload:
    source: Source | None
    contenders: list[Contender]


def open_upload(paths: Sequence[Path], device: str | None, earlier: Source | None = None) -> Upload:
    """All or nothing. Labels that come alone are for the images of the `earlier` upload."""
    with TemporaryDirectory() as scratch:
        files = []
        for number, path in enumerate(paths):
            is_zip = path.suffix.lower() == ".zip"
            files += _unpacked(path, Path(scratch, str(number))) if is_zip else [path]
        archive = paths[0].name if len(paths) == 1 and files != list(paths) else None
        return _sorted_out(files, device, earlier, archive)


def _sorted_out(
    paths: Sequence[Path], device: str | None, earlier: Source | None, name: str | None
) -> Upload:
    _check_count(len(paths))
    media, labels, contenders = [], [], []
    for path in paths:
        suffix = path.suffix.lower()
        if path.name.startswith("."):
            continue
        if suffix in _CHECKPOINTS:
            with known_as(path, path.name):
                contenders.append(open_for_page(path, path.stem, device))
        elif suffix == ".csv" or (suffix == ".json" and _is_a_list(path)):
            contenders.append(_saved_results(path))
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
        raise InputError("The upload holds no image, video, results or checkpoint.")
    return Upload(_source(media, labels, name) if media else None, contenders)


def _unpacked(path: Path, folder: Path) -> list[Path]:
    """A zip's images and labels, by their bare names. Of a set with splits, only val is taken."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {each: PureWindowsPath(each.filename) for each in archive.infolist()}
            splits = {
                each: split_of(name.parts[:-1])
                for each, name in names.items()
                if name.suffix.lower() in MEDIA_SUFFIXES | _LABELS
                and not (each.is_dir() or name.name.startswith("."))
            }
            others = ("train", "test") if "val" in splits.values() else ()
            members = [each for each, split in splits.items() if split not in others]
            _check_count(len(members))
            _check_distinct([names[each].name for each in members])
            if sum(each.file_size for each in members) > MOST_UNPACKED:
                raise InputError(f"{path.name} unpacks to over 1 GB; start the page with --data.")
            for each in members:
                each.filename = names[each].name
            return [Path(archive.extract(each, folder)) for each in members]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise InputError(f"{path.name} is damaged, locked or not a zip file.") from error


def _source(media: Sequence[Path], labels: Sequence[Path], name: str | None) -> Source:
    with _copied([*media, *labels]) as folder:
        with known_as(folder, "The upload"), known_as(f"{folder}{os.sep}", ""):
            dataset = open_uploaded(folder) if labels else open_unlabelled(folder)
        name = name or (media[0].name if len(media) == 1 else f"{len(media)} uploaded files")
        name += ", labelled" if labels else ""
        source = replace(Source.of(replace(dataset, name=name)), folder=folder)
    _remove_with(source.dataset, folder)
    return source


def _saved_results(path: Path) -> SavedResults:
    with _copied([path]) as folder:
        results = SavedResults(path.name, folder / path.name)
    _remove_with(results, folder)
    return results


@contextmanager
def _copied(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder that stays if the block ends well. Gradio deletes its own copies in time."""
    _check_distinct([path.name for path in paths])
    folder = Path(mkdtemp()).resolve()
    try:
        for path in paths:
            shutil.copyfile(path, folder / path.name)
        yield folder
    except BaseException:
        shutil.rmtree(folder)
        raise


def _check_count(count: int) -> None:
    if count > MOST_FILES:
        raise InputError(f"The page takes {MOST_FILES:,} files at once; start it with --data.")


def _check_distinct(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two of the files are named {twice[0]}; rename one.")


def _remove_with(owner: object, folder: Path) -> None:
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)


def _is_a_list(path: Path) -> bool:
    """Results are a JSON list, and labels an object."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096).lstrip().startswith("[")
