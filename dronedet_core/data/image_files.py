"""Decode image files, upright and at their full depth, and save them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

from dronedet_core.errors import InputError

MOST_PIXELS = 80_000_000
_FORMATS = ("BMP", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_DAMAGE = (OSError, SyntaxError, ValueError, TypeError, EOFError, LookupError, OverflowError)

# What these warn of either does no harm, or is refused here in a sentence that names the file.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_FROM_FLIR = (
    "is in FLIR's own format; export it as 16-bit TIFF, with FLIR's software or flirpy's split_seqs"
)
_FROM_RAW = (
    "holds raw pixels, with no size or depth that can be read; convert it, as in: ffmpeg "
    "-f rawvideo -pixel_format gray16le -video_size 640x512 -i FILE -c:v ffv1 clip.mkv"
)
CAMERA_SUFFIXES = {".csq": _FROM_FLIR, ".fff": _FROM_FLIR, ".seq": _FROM_FLIR, ".raw": _FROM_RAW}


def unrecognised(path: Path, expected: str) -> InputError:
    """Advice on converting a camera's own format, or else what the file should have been."""
    return InputError(f"{path} {CAMERA_SUFFIXES.get(path.suffix.lower(), f'is not {expected}')}.")


def check_size(width: int, height: int, name: object) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{name} is {width}×{height}, over the limit of {MOST_PIXELS:,} pixels.")


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    # Given a path and not a file, Pillow scrambles a TIFF that has an orientation.
    with naming(path), path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        check_size(image.width, image.height, path)
        yield image


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn what Pillow raises on a bad file into one sentence."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is over the limit of {MOST_PIXELS:,} pixels.") from error
    except Image.UnidentifiedImageError as error:
        raise unrecognised(path, "a PNG, JPEG, TIFF, BMP, PGM or WebP image") from error
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read: {str(error).rstrip('.')}.") from error


def save_image(image: Image.Image, path: Path, comment: str) -> None:
    """As PNG or, by the suffix, as JPEG that keeps thin lines sharp."""
    if path.suffix.lower() != ".png":
        return image.save(path, "JPEG", quality=92, subsampling=0, comment=comment)
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", comment)
    return image.save(path, "PNG", compress_level=1, pnginfo=text)


def has_pages(image: ImageFile.ImageFile) -> bool:
    """Whether a TIFF holds frames. A second page of another size is a thumbnail."""
    if image.format != "TIFF" or not getattr(image, "is_animated", False):
        return False
    size = image.size
    try:
        image.seek(1)
        return image.size == size
    except _DAMAGE:
        return True  # cut off after its first frame
    finally:
        image.seek(0)


def decode(image: ImageFile.ImageFile, path: Path) -> np.ndarray:
    """The current page of an `opened` file, as (H, W, 1 or 3)."""
    layout = image.tile[0].args if image.tile else None
    deep_ppm = image.format == "PPM" and isinstance(layout, tuple) and layout[-1] > 255
    if not (image.mode.startswith("RGB") and (deep_ppm or ";16" in str(layout))):
        return from_pillow(image)
    # Of 16-bit colour, Pillow silently keeps the high byte alone.
    if image.format == "TIFF":
        return from_pillow(image).astype(np.uint16) << 8 | _low_bytes(path, image.tell())
    import av

    image.load()  # Pillow notices a cut, where FFmpeg would fill in the rest
    codec = av.CodecContext.create("ppm" if deep_ppm else "png", "r")
    assert isinstance(codec, av.VideoCodecContext)
    try:
        colour = codec.decode(av.Packet(path.read_bytes()))[0].to_ndarray(format="rgb48le")
    except av.FFmpegError as error:
        raise InputError(f"{path} is cut off or damaged.") from error
    bands = [Image.fromarray(colour[..., band]) for band in range(3)]
    for band in bands:
        band.getexif().update({ExifTags.Base.Orientation: _orientation(image)})
    return np.dstack([from_pillow(band) for band in bands])


def upright_size(image: Image.Image) -> tuple[int, int]:
    swap = _orientation(image) in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow turns a TIFF's
    return (image.height, image.width) if swap else image.size


def from_pillow(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    return np.atleast_3d(np.array(image))


def _orientation(image: Image.Image) -> int:
    # The base class reads the header alone; PNG's own getexif decodes the whole picture.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _low_bytes(path: Path, page: int) -> np.ndarray:
    """Told that a TIFF has the other byte order, Pillow keeps the other byte."""
    with opened(path) as image:
        image.seek(page)
        for number, tile in enumerate(image.tile):
            assert isinstance(tile.args, tuple)
            mode, *rest = tile.args
            swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")
            image.tile[number] = tile._replace(args=(swapped, *rest))
        return from_pillow(image)
