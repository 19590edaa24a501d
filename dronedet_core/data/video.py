"""A video or a multi-page TIFF as numbered frames."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from dronedet_core.data import image_files, stretch
from dronedet_core.data.reading import AS_IS, Reading, Window
from dronedet_core.data.stretch import Pixels
from dronedet_core.data.tiff_pages import TiffFile
from dronedet_core.data.video_files import Contents, VideoFile
from dronedet_core.errors import InputError

VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".ts", ".webm", ".wmv"),
}
MOST_OPEN = 16  # idle decoders, over all clips

Decoder = VideoFile | TiffFile


@dataclass(frozen=True)
class ClipFrame:
    index: int  # from 0
    time: float  # seconds from the first frame
    pixels: Pixels


def is_clip(path: Path) -> bool:
    """Whether to open `path` as a `Clip` and not as an image. Content wins over the suffix."""
    with suppress(InputError), image_files.opened(path) as image:
        return image_files.has_pages(image)
    return path.suffix.lower() in VIDEO_SUFFIXES


def file_comment(path: Path) -> str:
    """The comment in an image or a video, which is how this program knows its own files."""
    with suppress(InputError), image_files.opened(path) as image:
        comment = image.info.get("comment", "")
        return comment.decode("latin-1") if isinstance(comment, bytes) else str(comment)
    with suppress(InputError):
        return Clip(path).comment
    return ""


class Clip:
    """Holds no open file, so it may be pickled, forked and shared between threads."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with image_files.naming(self.path), self.path.open("rb") as file:
            self._kind = TiffFile if file.read(2) in (b"II", b"MM") else VideoFile
            status = os.fstat(file.fileno())
        self._identity = (self.path.absolute(), status.st_mtime_ns, status.st_size)
        with closing(self._kind(self.path)) as decoder:
            self.rate: float = decoder.rate  # frames a second, on average
            self.comment: str = decoder.comment
            self.width, self.height = decoder.size()

    def __len__(self) -> int:
        return len(self.times)

    @property
    def times(self) -> np.ndarray:
        """When each frame is shown, in seconds from the first."""
        return self._contents.times

    @property
    def problem(self) -> str | None:
        """A sentence that names the cut, if the file holds less than it should."""
        cut = self._contents.cut
        return f"{self.path} is cut off or damaged: {len(self)} frames are left." if cut else None

    @cached_property
    def window(self) -> Window | None:
        """The one stretch of all frames. None for 8 bits."""
        windows = []
        for index in stretch.sampled(len(self)):
            with suppress(InputError):
                if not stretch.is_deep(raw := self.raw(index)):
                    return None
                windows.append(stretch.fit_window(raw))
        return stretch.join_windows(windows, len(self))

    def raw(self, index: int) -> np.ndarray:
        """Frame `index`, from 0: upright values at their full depth, as (H, W, 1 or 3)."""
        if not 0 <= index < len(self):
            raise InputError(f"{self.path} has {len(self)} frames, and so no frame {index + 1}.")
        with _pool.borrowed(self) as decoder:
            return decoder.read(index, self._contents)

    def frame(self, index: int, reading: Reading = AS_IS) -> Pixels:
        return self._pixels(self.raw(index), reading)

    def frames(self, reading: Reading = AS_IS) -> Iterator[ClipFrame]:
        """Stream every readable frame. After the last, a cut or damage raises `InputError`."""
        lost = []
        with closing(self._kind(self.path)) as decoder:
            for index, time in enumerate(self.times):
                try:
                    raw = decoder.read(index, self._contents, in_order=True)
                except InputError:
                    lost.append(index + 1)
                    continue
                yield ClipFrame(index, float(time), self._pixels(raw, reading))
        if lost:
            raise InputError(
                f"{self.path} is cut off or damaged at frame {lost[0]}: "
                f"{len(self) - len(lost)} frames are left."
            )
        if self.problem:
            raise InputError(self.problem)

    __iter__ = frames

    def _pixels(self, raw: np.ndarray, reading: Reading) -> Pixels:
        if stretch.is_deep(raw) and not reading.window:
            reading = reading.or_window(self.window)
        return stretch.to_pixels(raw, reading)

    @cached_property
    def _contents(self) -> Contents:
        with closing(self._kind(self.path)) as decoder:
            return decoder.contents()


class _Pool:
    """Idle decoders, each left where it stopped, so that the next frame costs no seek."""

    def __init__(self) -> None:
        self._idle: list[tuple[object, Decoder]] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, clip: Clip) -> Iterator[Decoder]:
        with self._lock:
            mine = [n for n, (identity, _) in enumerate(self._idle) if identity == clip._identity]
            decoder = self._idle.pop(mine[-1])[1] if mine else None
        decoder = decoder or clip._kind(clip.path)
        try:
            yield decoder
        except BaseException:
            decoder.close()
            raise
        with self._lock:
            self._idle.append((clip._identity, decoder))
            if len(self._idle) > MOST_OPEN:
                self._idle.pop(0)[1].close()

    def forked(self) -> None:
        """A child shares its parent's file positions, so it must not touch those decoders."""
        self._inherited = (self._idle, getattr(self, "_inherited", None))
        self._idle, self._lock = [], threading.Lock()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forked)
