"""The one image reader. Training, the commands and the explorer all see the pixels it gives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps

from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.errors import InputError

Pixels = NDArray[np.uint8]  # (H, W, 1) grey or (H, W, 3) RGB
ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image

MOST_PIXELS = 25_000_000
IMAGE_SUFFIXES = {
    ".bmp",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_FORMATS = ("BMP", "JPEG", "PNG", "PPM", "TIFF", "WEBP")


def read_image(source: ImageSource, reading: Reading = AS_IS) -> Pixels:
    """Upright 8-bit pixels. 8-bit input is kept as it is; any other depth is stretched."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        return _from_pillow(source)
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise InputError(f"Give one image, as a path, a NumPy array or a PIL image, not a {kind}.")
    with _opened(Path(source)) as image:
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{source} holds several pages; save each as a file of its own.")
        if _has_deep_colour(image):
            return _from_array(_deep_colour(Path(source)))
        return _from_pillow(image)


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the file's header."""
    with _opened(path) as image:
        # The base class reads the header alone; PNG's own getexif decodes the whole picture.
        sideways = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        swap = sideways and image.format != "TIFF"  # Pillow has already turned a TIFF's size
        return (image.height, image.width) if swap else image.size


def find_images(folder: Path) -> list[Path]:
    """Every image below `folder`, in order, without hidden files and archive debris."""
    images, visited = [], set()
    for root, folders, files in os.walk(folder, followlinks=True):
        visited.add(Path(root).resolve())
        folders[:] = sorted(
            name for name in folders if _shown(name) and Path(root, name).resolve() not in visited
        )
        images += [Path(root, name) for name in files if _shown(name)]
    return sorted(path for path in images if path.suffix.lower() in IMAGE_SUFFIXES)


def _shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def to_grey(pixels: Pixels) -> Pixels:
    if pixels.shape[2] == 1:
        return pixels
    return np.array(Image.fromarray(pixels).convert("L"))[..., None]


def is_colourful(pixels: Pixels) -> bool:
    """False for grey, and for the faint tint that thermal cameras and JPEG add to it."""
    return pixels.shape[2] == 3 and bool(np.ptp(pixels[::4, ::4], axis=2).mean() > 12)


def stretch(values: np.ndarray) -> Pixels:
    """Map raw counts or temperatures, (H, W, C), linearly onto 0-255.

    Percentiles would clip a target of a few pixels, and the extremes would let one dead pixel
    flatten the frame. So the scene's range is what whole 2×2 blocks reach, and lone pixels
    may widen it by half at each end. NaN counts as coldest.
    """
    measured = _measured(values)
    if not measured.any():
        return np.zeros(values.shape, np.uint8)
    values = values.astype(np.float64)
    known = values if measured.all() else np.where(measured, values, np.median(values[measured]))
    padded = np.pad(known, ((0, known.shape[0] == 1), (0, known.shape[1] == 1), (0, 0)), "edge")
    block = [padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]
    low, high = np.maximum.reduce(block).min(), np.minimum.reduce(block).max()
    margin = (high - low) / 2 if high > low else np.inf
    trusted = known[(known >= low - margin) & (known <= high + margin)]
    low, span = trusted.min(), np.ptp(trusted) or 1.0
    return np.nan_to_num((values - low) * (255 / span)).clip(0, 255).round().astype(np.uint8)


def _measured(values: np.ndarray) -> np.ndarray:
    """False for NaN, and for what cameras and maps write for dead, saturated or absent pixels."""
    finite = np.isfinite(values)
    plain = finite & (values > -9999)
    if values.dtype.kind != "f":
        plain &= (values != 0) & (values != 65535)
    return plain if plain.mean() > 0.5 and np.ptp(values[plain].astype(float)) else finite


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        # Given a path and not a file, Pillow scrambles a TIFF that has an orientation.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            _check_size(image.width, image.height, str(path))
            yield image
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is over the limit of {MOST_PIXELS:,} pixels.") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path} is not a PNG, JPEG, TIFF, BMP, PGM or WebP image.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{name} is {width}×{height}, over the limit of {MOST_PIXELS:,} pixels.")


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    layout = image.tile[0].args if image.tile else None
    deep_ppm = image.format == "PPM" and isinstance(layout, tuple) and layout[-1] > 255
    return image.mode.startswith("RGB") and (deep_ppm or ";16" in str(layout))


def _deep_colour(path: Path) -> np.ndarray:
    """16-bit RGB, of which Pillow would silently keep the high byte alone."""
    import av

    with path.open("rb") as file, av.open(file, "r") as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb48le")


def _from_pillow(image: Image.Image) -> Pixels:
    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    return _from_array(np.array(image))


def _from_array(array: np.ndarray) -> Pixels:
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
    _check_size(values.shape[1], values.shape[0], "The image")
    values = values[..., :3] if values.shape[2] >= 3 else values[..., :1]  # without alpha
    return np.ascontiguousarray(values) if values.dtype == np.uint8 else stretch(values)
