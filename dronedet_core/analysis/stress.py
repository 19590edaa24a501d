"""Make a frame harder, as a worse lens, sensor or range would. Its labels follow."""

from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, ImageFilter
from pydantic import Field

from dronedet_core.data.dataset import Frame, Objects, PixelSource
from dronedet_core.data.images import Pixels
from dronedet_core.data.reading import Reading
from dronedet_core.settings import Settings

SURROUND_BLURS = (2, 6, 24)  # each σ takes over at about as many pixels from the scene
SEAM = 2  # pixels of the scene that are ignored with its surround


class Stress(Settings):
    """Applied in this order, which is light's way through a camera. The defaults change nothing."""

    distance: float = Field(default=1, ge=1, le=16)  # the scene is this many times smaller
    blur: float = Field(default=0, ge=0, le=32)  # a Gaussian's σ, in pixels
    contrast: float = Field(default=1, ge=0, le=8)  # a factor, about the mean grey
    noise: float = Field(default=0, ge=0, le=255)  # a Gaussian's σ, in grey levels
    inverted: bool = False  # the other polarity
    seed: int = Field(default=0, ge=0)  # of the noise, whose pattern is the same at every strength


def stressed(frame: Frame, stress: Stress) -> Frame:
    """The frame keeps its size, or a model that resizes its input would undo the distance.

    A shrunken scene lies in the middle of a smooth surround, which is an ignore region.
    """
    width, height = frame.width, frame.height
    left, top, right, bottom = _place(width, height, stress.distance)
    factors = np.array([(right - left) / width, (bottom - top) / height])

    def moved(boxes: np.ndarray) -> np.ndarray:
        return boxes * np.tile(factors, 2) + [left, top] * 2

    objects, crowds = (
        Objects(moved(kind.boxes), kind.labels, kind.areas * factors.prod())
        for kind in (frame.objects, frame.crowds)
    )
    ignored = moved(frame.ignored)
    if stress.distance > 1:
        bands = np.tile([0.0, 0, width, height], (4, 1))  # one along each side
        bands[range(4), [2, 3, 0, 1]] = left + SEAM, top + SEAM, right - SEAM, bottom - SEAM
        ignored = np.vstack([ignored, bands.clip(0, [width, height] * 2)])
    read = partial(_read, frame.read, stress)
    return replace(frame, read=read, objects=objects, crowds=crowds, ignored=ignored)


def stressed_pixels(pixels: Pixels, stress: Stress) -> Pixels:
    from scipy.ndimage import gaussian_filter

    levels = _from_afar(pixels, stress.distance) if stress.distance > 1 else pixels
    levels = gaussian_filter(
        levels, (stress.blur, stress.blur, 0), output=np.float32, mode="nearest"
    )
    levels += (stress.contrast - 1) * (levels - levels.mean())
    if stress.noise:  # a thermal sensor has one channel, however its picture was saved
        random = np.random.default_rng(stress.seed)
        levels += stress.noise * random.standard_normal((*pixels.shape[:2], 1), np.float32)
    result = levels.clip(0, 255).round().astype(np.uint8)
    return 255 - result if stress.inverted else result


def _read(source: PixelSource, stress: Stress, reading: Reading | None = None) -> Pixels:
    return stressed_pixels(source(reading=reading) if reading else source(), stress)


def _place(width: int, height: int, distance: float) -> tuple[int, int, int, int]:
    """Where the shrunken scene lies, xyxy."""
    new_width, new_height = (max(1, round(side / distance)) for side in (width, height))
    left, top = (width - new_width) // 2, (height - new_height) // 2
    return left, top, left + new_width, top + new_height


def _from_afar(pixels: Pixels, distance: float) -> np.ndarray:
    """The scene's edge runs on outwards, and blurs: a flat border or streaks draw detections."""
    from scipy.ndimage import distance_transform_edt

    height, width, channels = pixels.shape
    left, top, right, bottom = _place(width, height, distance)
    margins = [(top, height - bottom), (left, width - right)]
    rows, columns = np.ogrid[:height, :width]
    outside = np.hypot(rows - rows.clip(top, bottom - 1), columns - columns.clip(left, right - 1))
    outside = outside.astype(np.float32)
    # Only the edge is blurred, or objects near it would leave ghosts outside.
    inner = np.zeros((bottom - top, right - left), bool)
    inner[1:-1, 1:-1] = True
    nearest_edge = distance_transform_edt(inner, return_distances=False, return_indices=True)
    levels = np.empty(pixels.shape, np.float32)
    for channel in range(channels):
        plane = Image.fromarray(pixels[..., channel])
        small = np.asarray(plane.resize((right - left, bottom - top), Image.Resampling.HAMMING))
        mixed = np.pad(small, margins, "edge").astype(np.float32)
        edges = Image.fromarray(np.pad(small[tuple(nearest_edge)], margins, "edge"))
        for sigma in SURROUND_BLURS:
            smooth = np.asarray(edges.filter(ImageFilter.GaussianBlur(sigma)))
            mixed += (outside / sigma).clip(max=1) * (smooth - mixed)
        levels[..., channel] = mixed
    return levels
