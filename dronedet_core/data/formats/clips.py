"""The frames of a video or a folder, by their numbers from 1."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from dronedet_core.data.formats.collector import Box, Collector, Picture
from dronedet_core.data.tree import Tree, stem
from dronedet_core.data.video import Clip
from dronedet_core.errors import InputError


def add_clip(
    collector: Collector, tree: Tree, source: Path, boxes: Mapping[int, list[Box]], clip: str
) -> None:
    """Add every frame of `source`. One that `boxes` does not mention is empty."""
    if source in tree.images:
        pictures = _of_folder(collector, tree, source, boxes)
        if rate := _stated_rate(tree, source):
            for number, picture in pictures.items():
                picture.time = (number - 1) / rate
    else:
        pictures = of_video(collector, tree.name(source), source)
    for number, picture in pictures.items():
        picture.clip = clip
        collector.add(picture, boxes.get(number, ()))
    lost = sum(len(own) for number, own in boxes.items() if number not in pictures)
    collector.notes.add("boxes dropped because their frame is missing", tree.name(source), lost)


def of_video(collector: Collector, name: str, path: Path) -> dict[int, Picture]:
    try:
        video = Clip(path)
        size, frame, times = (video.width, video.height), video.frame, video.times.tolist()
    except InputError as error:
        collector.notes.add("videos left out as unreadable", str(error).removesuffix("."))
        return {}
    collector.notes.add("videos that are cut off", name, bool(video.problem))
    names = {number: f"{name}#{number}" for number in range(1, len(times) + 1)}
    return {
        n: Picture(own, own, size, partial(frame, n - 1), time=times[n - 1])
        for n, own in names.items()
    }


def _of_folder(
    collector: Collector, tree: Tree, folder: Path, boxes: Mapping[int, list[Box]]
) -> dict[int, Picture]:
    files, prefix = tree.images[folder], "".join(f"{part}/" for part in tree.parts(folder))
    pictures = (collector.picture(folder / file, prefix + file, prefix + file) for file in files)
    numbered = zip(_numbers(files, boxes), pictures, strict=True)
    return {number: picture for number, picture in numbered if picture}


def _stated_rate(tree: Tree, folder: Path) -> float | None:
    """MOT gives the frames a second in a file beside the folder of frames."""
    path = folder.parent / "seqinfo.ini"
    if tree.sealed or not path.is_file():
        return None
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    stated = re.search(r"(?im)^\s*frameRate\s*=\s*[\"']?(\d+\.?\d*)", text)
    return float(stated[1]) if stated else None


def _numbers(files: list[str], boxes: Mapping[int, list[Box]]) -> list[int]:
    """Go by the numbers in the names, so that a lost file shifts nothing; or else by order."""
    in_order = list(range(1, len(files) + 1))
    numbers = [int(found[-1]) for file in files if (found := re.findall(r"\d+", stem(file)))]
    if len(set(numbers)) < len(files):
        return in_order
    if min(numbers) == 0:
        return [number + 1 for number in numbers]
    counted_afresh = min(boxes, default=1) < min(numbers) and max(boxes, default=0) <= len(files)
    return in_order if counted_afresh else numbers
