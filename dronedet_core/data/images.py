"""The one image reader. Training, the commands and the explorer all see the pixels it gives."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from dronedet_core.data import image_files, stretch
from dronedet_core.data.reading import AS_IS, Reading, Window
from dronedet_core.data.stretch import Pixels as Pixels
from dronedet_core.errors import InputError

ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image

IMAGE_SUFFIXES = {
    ".bmp",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".mpo",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
ANNOTATED = ".dronedet"  # ends the stem of a picture with boxes drawn on it, which is no input
FEWEST_FRAMES = 4  # of a clip in a folder: two or three stills of a plain sky look alike by chance


def read_image(source: ImageSource, reading: Reading = AS_IS) -> Pixels:
    """Upright 8-bit pixels. With no window, 8 bits are kept and any other depth is stretched."""
    return stretch.to_pixels(read_raw(source), reading)


def read_raw(source: ImageSource) -> np.ndarray:
    """Upright values at their full depth, as (H, W, 1 or 3)."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        return _from_array(image_files.from_pillow(source))
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise InputError(f"Give one image, as a path, a NumPy array or a PIL image, not a {kind}.")
    with image_files.opened(Path(source)) as image:
        if image_files.has_pages(image):
            raise InputError(f"{source} holds several pages, so it is a clip and not one image.")
        return image_files.decode(image, Path(source))


def read_in_folder(path: Path, reading: Reading = AS_IS) -> Pixels:
    """As `read_image`, but a deep frame of a clip gets that clip's one window.

    The window depends on the folder alone, not on which of its files are asked for, so a label
    file that lists a few frames sees the pixels that `predict` sees.
    """
    raw = read_raw(path)
    if stretch.is_deep(raw) and not reading.window:
        folder = path.absolute().parent
        version = folder.stat().st_mtime_ns
        reading = reading.or_window(_series_window(folder, version, _series(path.name)))
    return stretch.to_pixels(raw, reading)


@dataclass(frozen=True, slots=True)
class ImageFile:
    """A frame's way to its pixels, where it has a file to itself."""

    path: Path

    def __call__(self, reading: Reading = AS_IS) -> Pixels:
        return read_in_folder(self.path, reading)


def steady_window(paths: Sequence[Path]) -> Window | None:
    """One window for deep frames, in this order. None for 8 bits, and for unrelated stills."""
    if len(paths) < FEWEST_FRAMES:
        return None
    windows, breaks = [], []
    for index in stretch.sampled(len(paths)):
        with suppress(InputError):  # whoever reads the file for its pixels names it
            raw = read_raw(paths[index])
            if not stretch.is_deep(raw):
                return None
            windows.append(stretch.fit_window(raw))
            if index:
                breaks.append(not stretch.follows(read_raw(paths[index - 1]), raw))
    # A clip may jump now and then, as when the camera's shutter recalibrates it.
    is_clip = breaks and np.mean(breaks) <= 0.25
    return stretch.join_windows(windows, len(paths)) if is_clip else None


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the file's header."""
    with image_files.opened(path) as image:
        return image_files.upright_size(image)


def find_images(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Every image below `folder`, in order, without hidden files, debris and our own pictures."""
    images, visited = [], set()
    for root, folders, files in os.walk(folder, followlinks=True):
        visited.add(Path(root).resolve())
        folders[:] = sorted(
            name for name in folders if _shown(name) and Path(root, name).resolve() not in visited
        )
        images += [Path(root, name) for name in files if _shown(name)]
    return sorted(path for path in images if path.suffix.lower() in suffixes)


def to_grey(pixels: Pixels) -> Pixels:
    if pixels.shape[2] == 1:
        return pixels
    return np.array(Image.fromarray(pixels).convert("L"))[..., None]


def is_colourful(pixels: Pixels) -> bool:
    """False for grey, and for the faint tint that thermal cameras and JPEG add to it."""
    return pixels.shape[2] == 3 and bool(np.ptp(pixels[::4, ::4], axis=2).mean() > 12)


def in_counting_order(path: Path) -> list[list[str]]:
    """A sort key that puts 9.png before 10.png."""
    return [[re.sub(r"\d+", lambda n: n[0].zfill(24), part), part] for part in path.parts]


def _shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX")) and not Path(name).stem.endswith(ANNOTATED)


def _series(name: str) -> str:
    """A name without its last number: what the frames of one clip share."""
    return re.sub(r"\d+(?=\D*$)", "/", name)


@lru_cache(maxsize=64)
def _listing(folder: Path, version: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in folder.iterdir():
        if _shown(path.name):
            names[_series(path.name)].append(path.name)
    return dict(names)


@lru_cache(maxsize=4096)
def _series_window(folder: Path, version: int, series: str) -> Window | None:
    paths = [folder / name for name in _listing(folder, version).get(series, ())]
    return steady_window(sorted(paths, key=in_counting_order))


def _from_array(array: np.ndarray) -> np.ndarray:
    values = array[..., None] if array.ndim == 2 else array
    if (
        values.ndim != 3
        or values.shape[2] > 4
        or not values.size
        or values.dtype.kind not in "buif"
    ):
        raise InputError(
            f"An image array holds numbers in the shape (H, W) or (H, W, 1 to 4), "
            f"not {array.dtype} in {array.shape}."
        )
    image_files.check_size(values.shape[1], values.shape[0], "The image")
    return values[..., :3] if values.shape[2] >= 3 else values[..., :1]  # without alpha
