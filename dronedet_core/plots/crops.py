"""Enlarged crops, so that an object of a few pixels can be judged by eye."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

from dronedet_core.data.images import Pixels
from dronedet_core.plots.lens import Colours, coloured
from dronedet_core.plots.marks import Marked
from dronedet_core.plots.overlay import draw_marks

_FEWEST_PIXELS = 24  # across a crop


def draw_crop(
    pixels: Pixels, around: np.ndarray, marked: Marked, side: int = 128, colours: Colours = "grey"
) -> Image.Image:
    """A square with the box `around` in its middle. It is black beyond the image's edge."""
    reach = max(_FEWEST_PIXELS, round(2 * max(around[2:] - around[:2])))
    low = ((around[:2] + around[2:] - reach) / 2).round().astype(int)
    left, top = low.clip(0)
    right, bottom = (low + reach).clip(0)
    inside, times = pixels[top:bottom, left:right], side / reach
    crop = Image.new("RGB", (side, side))
    size = round(inside.shape[1] * times), round(inside.shape[0] * times)
    if min(size):
        x, y = ((low.clip(0) - low) * times).round().astype(int).tolist()
        crop.paste(coloured(inside, size, colours), (x, y))
    placed = {mark: (boxes - np.tile(low, 2)) * times for mark, boxes in marked.items()}
    draw_marks(ImageDraw.Draw(crop), placed, max(1, round(side / 80)))
    return crop


def data_uri(picture: Image.Image, photograph: bool = False) -> str:
    """A PNG to put inside a page, or for a large `photograph`, JPEG that keeps lines sharp."""
    file, kind = io.BytesIO(), "jpeg" if photograph else "png"
    picture.save(file, kind, compress_level=1, quality=90, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(file.getbuffer()).decode()}"
