"""From pixels to a model's input. A checkpoint stores these settings, as training chose them."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor

from dronedet_core.data.images import Pixels, to_grey
from dronedet_core.settings import Settings

Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
BACKBONE_STRIDE = 32
PIXELS_AT_ONCE = 2**20
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Preprocessing(Settings):
    size: Side | None = None  # stretch every image to a square of this side
    keep_shape: bool = False  # `size` is the short side instead, as in 800 × at most 1333
    scale: float = Field(default=1.0, ge=0.01, le=4)  # with no `size`, resize by this
    grey: bool = False  # the model has never seen colour, so it is shown luminance
    imagenet_statistics: bool = False  # what ImageNet weights expect; otherwise pixels are 0-1
    frame_size: tuple[PositiveInt, PositiveInt] | None = None  # a training frame's width, height

    def prepare(self, pixels: Pixels, size: tuple[int, int], least: tuple[int, int]) -> Tensor:
        """The (1, 3, H, W) input: `pixels` resized to `size`, and padded to `least` or more."""
        # Narrowing it band by band gives the same values, and never holds a large image as floats.
        rows = max(1, PIXELS_AT_ONCE // pixels.shape[1])
        bands = (pixels[top : top + rows] for top in range(0, len(pixels), rows))
        narrow = torch.cat([resize(self.to_tensor(band), size[0], len(band)) for band in bands], 1)
        image = self.normalise(resize(narrow, *size))
        return padded(image, max(size[0], least[0]), max(size[1], least[1]))[None]

    def resized(self, width: int, height: int) -> tuple[int, int]:
        scale = self.scale
        if self.size and not self.keep_shape:
            return self.size, self.size
        if self.size:
            scale = self.size / max(
                min(width, height), max(width, height) * min(0.6, self.size / 1333)
            )
        return max(1, round(width * scale)), max(1, round(height * scale))

    def to_tensor(self, pixels: Pixels) -> Tensor:
        """(H, W, 1 or 3) bytes -> (1 or 3, H, W) from 0 to 1."""
        return torch.tensor(to_grey(pixels) if self.grey else pixels).permute(2, 0, 1) / 255

    def normalise(self, image: Tensor) -> Tensor:  # (1 or 3, H, W) -> (3, H, W)
        if self.imagenet_statistics:
            mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
            return (image - mean) / std
        return image.expand(3, -1, -1)


def resize(image: Tensor, width: int, height: int) -> Tensor:  # (C, H, W)
    if image.shape[1:] == (height, width):
        return image
    return F.interpolate(image[None], (height, width), mode="bilinear", antialias=True)[0]


def padded(image: Tensor, width: int, height: int) -> Tensor:  # (C, H, W)
    """Extend to at least this size, in whole cells. Repeating the edge adds no false border."""
    right, bottom = whole_cells(width) - image.shape[2], whole_cells(height) - image.shape[1]
    return F.pad(image, (0, right, 0, bottom), "replicate") if right or bottom else image


def whole_cells(length: int) -> int:
    return length + -length % BACKBONE_STRIDE
