"""Which part of an image a picture shows, and where each of its pixels lands."""

from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Literal, Self

import matplotlib
import numpy as np
from PIL import Image

from dronedet_core.data.images import Pixels

Point = tuple[float, float]
Colours = Literal["grey", "thermal"]  # "grey" shows the image as it is, in colour if it has any

_WIDTH = 1400  # twice half a laptop's screen, so that lines stay sharp on dense displays
_LEAST_WIDTH = 1200
_FEWEST_PIXELS = 24  # across a magnified view


@dataclass(frozen=True)
class Lens:
    colours: Colours = "grey"
    spot: Point | None = None  # what to magnify; by default the middle
    zoom: float = 1
    longest_side: int = 2800  # anything larger is reduced, to fit a page or a video


WHOLE = Lens()


@dataclass(frozen=True)
class Layout:
    """The `region` of an image, enlarged to `size`, at `corner` in a picture `width` wide."""

    region: tuple[int, int, int, int]  # xyxy in the image's pixels
    size: tuple[int, int]
    width: int
    corner: tuple[int, int]

    @classmethod
    def of(cls, pixels: Pixels, lens: Lens = WHOLE) -> Self:
        whole = np.array(pixels.shape[1::-1])
        # A strip is magnified along its length alone, until it fills the picture.
        reach = max(max(whole) / lens.zoom, _FEWEST_PIXELS)
        shape = whole / max(whole) if lens.zoom == 1 else np.maximum(whole / max(whole), 0.75)
        seen = np.minimum(whole, (reach * shape).round().astype(int))
        middle = whole / 2 if lens.spot is None else np.array(lens.spot)
        low = (middle - seen / 2).round().astype(int).clip(0, whole - seen)

        times: float = max(1, round(_WIDTH / max(seen[0], seen[1] * 4 / 3)))
        if max(seen) > lens.longest_side:
            times = 1 / ceil(max(seen) / lens.longest_side)
        size = ceil(seen[0] * times), ceil(seen[1] * times)
        # Lines and letters grow with the picture, so they look the same on any page.
        width = max(*size, _LEAST_WIDTH)
        left, top, right, bottom = np.append(low, low + seen).tolist()
        return cls((left, top, right, bottom), size, width, ((width - size[0]) // 2, 0))

    @property
    def factors(self) -> np.ndarray:
        """The picture's pixels for each of the image's, across and down."""
        return np.array(self.size) / np.subtract(self.region[2:], self.region[:2])

    def place(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 2) or xyxy boxes (..., 4), from the image's pixels to the picture's."""
        pairs = np.reshape(points, (-1, 2))
        return ((pairs - self.region[:2]) * self.factors + self.corner).reshape(np.shape(points))

    def spot_at(self, x: float, y: float) -> Point | None:
        """The spot of the image under a click on the picture, or None beside the image."""
        inside = np.array([x, y]) + 0.5 - self.corner
        if (inside < 0).any() or (inside > self.size).any():
            return None
        across, down = (inside / self.factors + self.region[:2]).tolist()
        return across, down


def coloured(pixels: Pixels, size: tuple[int, int], colours: Colours = "grey") -> Image.Image:
    """An RGB picture. Pixels are repeated to enlarge it, since smoothing would invent detail."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if colours == "thermal":
        image = image.convert("L")
    shrinks = size[0] < image.width
    image = image.resize(size, Image.Resampling.BOX if shrinks else Image.Resampling.NEAREST)
    if colours == "thermal":
        image.putpalette(palette("inferno").tobytes())
    return image.convert("RGB")


@cache
def palette(name: str) -> np.ndarray:
    """(256, 3) bytes of one of matplotlib's colour maps."""
    return matplotlib.colormaps[name](np.arange(256), bytes=True)[:, :3]
