"""Clear and clouded skies. In the infrared the zenith is cold, and haze and cloud are warm."""

import numpy as np
from numpy.random import Generator

from dronedet_core.data.simulator.textures import (
    Plane,
    Shape,
    fractal_noise,
    log_uniform,
    ramp,
    resize,
    smoothstep,
)


def paint_sky(rng: Generator, shape: Shape, cloudiness: float) -> Plane:
    """The heat of a sky, from clear (cloudiness 0) to heavy cloud (1)."""
    # Skies have no sharp edges, so a ninth of the pixels is enough.
    height, width = small = (shape[0] // 3, shape[1] // 3)
    haze = rng.uniform(-0.12, 0.3) * ramp(height, -0.4, 0.6)[:, None]
    heat = rng.uniform(0.16, 0.4) + haze + rng.normal(0, 0.03) * ramp(width, -1, 1)
    if cloudiness > 0:
        paint = (_overcast, _overcast, _overcast, _cumulus, _cirrus)[rng.integers(5)]
        heat += cloudiness * paint(rng, small)
    return resize(np.maximum(heat, 0.02), shape)


def _overcast(rng: Generator, shape: Shape) -> Plane:
    """Soft sheets of cloud at several heights, with ragged cold gaps."""
    feature, stretch = log_uniform(rng, 50, 140), rng.uniform(1, 1.8)
    high = fractal_noise(rng, shape, feature, rng.uniform(1.9, 2.3), stretch)
    low = fractal_noise(rng, shape, feature, rng.uniform(1.8, 2.1), stretch)
    sheet = smoothstep(low * rng.uniform(0.25, 0.6) + rng.uniform(0, 0.5))
    return 0.15 * np.tanh(0.8 * high) * (1 - 0.6 * sheet) + 0.24 * sheet - 0.06


def _cumulus(rng: Generator, shape: Shape) -> Plane:
    """Heaps with firm outlines and warm bases."""
    feature, stretch = log_uniform(rng, 40, 100), rng.uniform(1.6, 3)
    depth = fractal_noise(rng, shape, feature, rng.uniform(1.9, 2.2), stretch)
    depth += rng.uniform(0, 1.2) * ramp(shape[0], -1, 1)[:, None] - rng.uniform(-0.2, 0.7)
    relief = depth - np.concatenate([depth[3:], depth[-1:].repeat(3, axis=0)])
    cover = smoothstep(depth * rng.uniform(0.6, 1.8) + 0.3)
    return cover * (0.12 + 0.14 * np.tanh(0.7 * depth) + 0.05 * relief) + 0.02 * depth - 0.03


def _cirrus(rng: Generator, shape: Shape) -> Plane:
    """Long slanting wisps."""
    height, width = shape
    wisps = fractal_noise(rng, shape, rng.uniform(20, 50), 1.8, rng.uniform(2.5, 6))
    banks = fractal_noise(rng, shape, 90, 2.3, 1.5)
    rows = ramp(height, 0, height - 1)[:, None] + rng.normal(0, 0.25) * ramp(width, 0, width)
    rows += 4 * banks
    above, columns = np.floor(rows).astype(int), np.arange(width)
    upper, lower = wisps[above % height, columns], wisps[(above + 1) % height, columns]
    wisps = upper + (lower - upper) * (rows - np.floor(rows))
    cover = smoothstep(0.25 * wisps + 0.25 * banks + 0.35)
    return (0.26 * cover + 0.03 * banks - 0.04).astype(np.float32)
