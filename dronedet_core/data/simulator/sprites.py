"""Small warm objects, drawn as sums of Gaussian spots.

A Gaussian seen through a Gaussian lens is a wider Gaussian. So blur and sub-pixel position are
exact, and a shape melts into a blob by itself as it shrinks.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.simulator.textures import Plane, Shape

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Sprite:
    glow: Plane  # its peak is 1
    left: int
    top: int

    def overlap(self, shape: Shape) -> tuple[tuple[slice, slice], Plane]:
        """The part of a frame that the sprite covers, and its glow there. Both may be empty."""
        height, width = self.glow.shape
        top, left = max(self.top, 0), max(self.left, 0)
        bottom = max(min(self.top + height, shape[0]), top)
        right = max(min(self.left + width, shape[1]), left)
        glow = self.glow[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return (slice(top, bottom), slice(left, right)), glow

    def extent(self, level: float) -> Floats:
        """The xyxy box, in frame pixels, of the glow above `level`."""
        left, right = _crossings(self.glow.max(axis=0), level)
        top, bottom = _crossings(self.glow.max(axis=1), level)
        return np.array([left + self.left, top + self.top, right + self.left, bottom + self.top])


def draw_spots(
    centres: Floats, radii: Floats, heats: Floats, blur: float, saturation: float
) -> Sprite:
    """Sum K spots, given as (K, 2) centres and (K,) radii in pixels and (K,) peak heats.

    A higher `saturation` burns out more of the shape, as a camera set for the background does.
    """
    variances = radii**2 + blur**2
    reach = 3.5 * np.sqrt(variances)[:, None] + 2
    left, top = np.floor((centres - reach).min(axis=0)).astype(int).tolist()
    right, bottom = np.ceil((centres + reach).max(axis=0)).astype(int).tolist()
    falloff = -0.5 / variances[:, None]
    across = (np.arange(left + 0.5, right) - centres[:, :1]) ** 2 * falloff  # (K, W)
    down = (np.arange(top + 0.5, bottom) - centres[:, 1:]) ** 2 * falloff  # (K, H)
    # The floor keeps far tails from becoming denormal numbers, which are very slow.
    across, down = np.exp(np.maximum(across, -30)), np.exp(np.maximum(down, -30))
    glow = (down.T * (heats * radii**2 / variances)) @ across  # (H, W)
    glow *= saturation / glow.max()
    # The linear share keeps some structure inside a burnt-out shape.
    glow = 0.75 * np.tanh(glow) / np.tanh(saturation) + 0.25 * glow / saturation
    return Sprite(glow.astype(np.float32), left, top)


def _crossings(profile: Plane, level: float) -> tuple[float, float]:
    """Where a profile first rises above and last falls below `level`, between pixel centres."""
    above = np.flatnonzero(profile > level)
    first, last = int(above[0]), int(above[-1])
    lead = (profile[first] - level) / (profile[first] - profile[first - 1])
    trail = (profile[last] - level) / (profile[last] - profile[last + 1])
    return first + 0.5 - float(lead), last + 0.5 + float(trail)
