"""Write frames with their detections drawn on them: a picture, a video, or a folder of both."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dronedet_core.data.image_files import save_image
from dronedet_core.data.images import ANNOTATED
from dronedet_core.data.reading import Polarity
from dronedet_core.data.video import file_comment
from dronedet_core.data.video_writer import AppendFrame, video_writer
from dronedet_core.errors import InputError
from dronedet_core.files import replacing
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.source_frames import DRAWN, SourceFrame
from dronedet_core.plots.overlay import draw_detections

Write = Callable[[SourceFrame, Detections], None]


@dataclass(frozen=True)
class Annotator:
    model: str
    threshold: float
    polarity: Polarity = "white-hot"

    def draw(self, frame: SourceFrame, found: Detections, shrink: bool = True) -> Image.Image:
        """Black-hot frames are shown as they were recorded, not as the model saw them."""
        pixels = 255 - frame.pixels if self.polarity == "black-hot" else frame.pixels
        found = found.above(self.threshold)
        title = f"{self.model} · {len(found)} scoring ≥ {self.threshold:.3g} · {frame.origin.name}"
        return draw_detections(pixels, found, title, frame.simulated, shrink)


def is_our_picture(path: Path) -> bool:
    return file_comment(path) == DRAWN


def save_picture(picture: Image.Image, path: Path) -> None:
    with replacing(path) as scratch:
        save_image(picture, scratch, DRAWN)


@contextmanager
def picture_writer(path: Path, annotator: Annotator) -> Iterator[Write]:
    yield lambda frame, found: save_picture(annotator.draw(frame, found, shrink=False), path)


@contextmanager
def annotated_video(path: Path, annotator: Annotator) -> Iterator[Write]:
    """One MP4. Files follow each other, each with its timing, at the size of the first."""
    with ExitStack() as stack:
        append: AppendFrame | None = None
        size, file_name, start, end = (0, 0), None, 0.0, 0.0

        def write(frame: SourceFrame, found: Detections) -> None:
            nonlocal append, size, file_name, start, end
            picture = annotator.draw(frame, found)
            if append is None:
                append = stack.enter_context(video_writer(path, frame.rate, DRAWN, "superfast"))
                size = picture.size
            if picture.size != size:
                picture = ImageOps.pad(picture, size)
            if frame.origin.file_name != file_name:
                file_name, start = frame.origin.file_name, end
            time = start + (frame.origin.time or 0.0)
            append(np.asarray(picture), time)
            end = time + 1 / frame.rate

        yield write


def name_in(folder: Path, name: str, suffix: str) -> Path:
    """The source's whole name is kept, so a.png and a.jpg stay apart."""
    return folder / f"{name}{ANNOTATED}{suffix}"


@contextmanager
def folder_writer(
    folder: Path, annotator: Annotator, split_video: bool, unfinished: Callable[[], bool]
) -> Iterator[Write]:
    """A JPEG for each image, and an MP4 for each video or, with `split_video`, a JPEG a frame."""
    with ExitStack() as current:
        video: tuple[str, Write] | None = None

        def finish_video(whole: bool) -> None:
            nonlocal video
            current.close()
            if video and whole:
                partial = name_in(folder, f"{video[0]}.partial", ".mp4")
                partial.replace(name_in(folder, video[0], ".mp4"))
            video = None

        def free(name: str, suffix: str) -> Path:
            path = name_in(folder, name, suffix)
            check_replaceable(path, is_our_picture)
            return path

        def write(frame: SourceFrame, found: Detections) -> None:
            nonlocal video
            name, number = frame.origin.file_name, frame.origin.frame
            if video and video[0] != name:
                finish_video(whole=True)
            if number is None or split_video:
                path = free(name if number is None else f"{name}.{number:06}", ".jpg")
                save_picture(annotator.draw(frame, found, shrink=False), path)
                return
            if video is None:
                free(name, ".mp4")
                writer = annotated_video(free(f"{name}.partial", ".mp4"), annotator)
                video = name, current.enter_context(writer)
            video[1](frame, found)

        yield write
        finish_video(whole=not unfinished())


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise InputError(
            f"{path} exists and holds something other than results of dronedet predict; "
            "choose another name."
        )
