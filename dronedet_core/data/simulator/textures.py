"""Random fields and the filters that shape them.

A plane is an (H, W) float32 array. Where it holds heat, 0 is displayed black and 1 white.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import fft

Plane = NDArray[np.float32]
Shape = tuple[int, int]  # (H, W)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def white_noise(rng: Generator, shape: Shape) -> Plane:
    """Independent values of mean 0 and deviation 1. Uniform, as that is far cheaper to draw."""
    return (rng.random(shape, dtype=np.float32) - 0.5) * math.sqrt(12)


def fractal_noise(
    rng: Generator, shape: Shape, feature: float, smoothness: float, stretch: float = 1.0
) -> Plane:
    """A field of mean 0 and deviation 1 whose largest features are `feature` pixels tall.

    Finer detail fades as frequency ** -smoothness. Features are `stretch` times as wide as tall.
    """
    rows, columns = (fft.next_fast_len(max(side, 8), real=True) for side in shape)
    down = fft.fftfreq(rows).astype(np.float32)[:, None] * feature
    across = fft.rfftfreq(columns).astype(np.float32) * (feature * stretch)
    spectrum = white_noise(rng, (rows, 2 * len(across))).view(np.complex64)
    spectrum *= np.exp(np.log(down**2 + (across**2 + 0.25)) * (-smoothness / 2))
    spectrum[0, 0] = 0
    field = fft.irfft2(spectrum, (rows, columns), overwrite_x=True)
    return field[: shape[0], : shape[1]] / (field[::3, ::3].std() + 1e-20)


def fractal_line(rng: Generator, length: int, feature: float, smoothness: float) -> Plane:
    """The one-dimensional `fractal_noise`, for ridges and shores."""
    frequency = fft.rfftfreq(2 * length) * feature
    spectrum = rng.normal(size=2 * len(frequency)).view(np.complex128)
    line = fft.irfft(spectrum * (frequency**2 + 0.25) ** (-smoothness / 2))[:length]
    return ((line - line.mean()) / line.std()).astype(np.float32)


def ramp(length: int, start: float = 0.0, stop: float = 1.0) -> Plane:
    return np.linspace(start, stop, length, dtype=np.float32)


def smoothstep(values: NDArray[np.floating]) -> Plane:
    unit = np.clip(values, 0, 1).astype(np.float32, copy=False)
    return unit * unit * (3 - 2 * unit)


def resize(plane: Plane, shape: Shape) -> Plane:
    image = Image.fromarray(plane.astype(np.float32, copy=False))
    return np.array(image.resize(shape[::-1], Image.Resampling.BILINEAR))


def blur(plane: Plane, sigma: float) -> Plane:
    """A near-Gaussian blur by repeated three-tap passes, which beat SciPy's filter at small σ."""
    passes = math.ceil(sigma**2 / 0.6)
    for _ in range(passes):
        side = sigma**2 / passes / 2
        plane = _three_taps(_three_taps(plane, side).T, side).T
    return plane


def _three_taps(plane: Plane, side: float) -> Plane:
    mixed = plane * ((1 - 2 * side) / side)
    mixed[1:] += plane[:-1]
    mixed[:-1] += plane[1:]
    mixed[0] += plane[0]
    mixed[-1] += plane[-1]
    mixed *= side
    return mixed
