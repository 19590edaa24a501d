"""From raw counts or temperatures, (H, W, C), to 8 bits."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.reading import Reading, Window

Pixels = NDArray[np.uint8]  # (H, W, 1) grey or (H, W, 3) RGB

MOST_SAMPLES = 100  # a longer clip's window is fitted to this many of its frames
_VALUES_AT_ONCE = 2**20  # so that a large image is never held as floats


def is_deep(raw: np.ndarray) -> bool:
    return raw.dtype != np.uint8


def to_pixels(raw: np.ndarray, reading: Reading) -> Pixels:
    """Map the window linearly onto 0-255, with heat bright. NaN counts as coldest."""
    black_hot = reading.polarity == "black-hot"
    if not is_deep(raw) and not reading.window:
        return np.ascontiguousarray(255 - raw if black_hot else raw)
    low, high = reading.window or fit_window(raw)
    pixels, rows = np.empty(raw.shape, np.uint8), max(1, _VALUES_AT_ONCE // raw[0].size)
    for top in range(0, len(raw), rows):
        with np.errstate(over="ignore", invalid="ignore"):
            levels = np.subtract(raw[top : top + rows], low, dtype=np.float64)
            levels *= 255 / (high - low or 1.0)
        levels.clip(0, 255, out=levels).round(out=levels)
        pixels[top : top + rows] = np.fmax(255 - levels if black_hot else levels, 0)
    return pixels


def fit_window(raw: np.ndarray) -> Window:
    """The range of one frame. Its ends are equal if the frame is blank.

    Percentiles would clip a target of a few pixels, and the extremes would let one dead pixel
    flatten the frame. So the scene's range is what whole 2×2 blocks reach, and lone pixels
    may widen it by half at each end.
    """
    measured = _measured(raw)
    if not measured.any():
        return 0.0, 0.0
    known = raw
    if not measured.all():
        known = np.where(measured, raw, np.quantile(raw[measured], 0.5, method="lower"))
    padded = np.pad(known, ((0, known.shape[0] == 1), (0, known.shape[1] == 1), (0, 0)), "edge")
    block = [padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]
    low, high = float(reduce(np.maximum, block).min()), float(reduce(np.minimum, block).max())
    margin = np.float64((high - low) / 2 if high > low else np.inf)
    trusted = known[(known >= low - margin) & (known <= high + margin)]
    return float(trusted.min()), float(trusted.max())


def sampled(frames: int) -> list[int]:
    """The frames that a clip's window is fitted to."""
    return np.linspace(0, frames - 1, min(frames, MOST_SAMPLES)).round().astype(int).tolist()


def join_windows(windows: Iterable[Window], frames: int) -> Window | None:
    """One window for a clip of `frames` frames, from those of its `sampled` ones.

    It holds them all, so nothing flickers or clips when a hot object enters. But a flash must not
    flatten the whole clip: the most extreme twentieth may add only three spans at each end.
    """
    lows, highs = np.array([w for w in windows if w[0] < w[1]]).reshape(-1, 2).T
    if not len(lows):
        return None
    low, high = np.quantile(lows, 0.05, method="lower"), np.quantile(highs, 0.95, method="higher")
    reach = 3 * (high - low)
    low, high = max(lows.min(), low - reach), min(highs.max(), high + reach)
    # What appears only between samples still has to stand out from the scene.
    room = (high - low) / 4 if frames > MOST_SAMPLES else 0
    return float(low - room), float(high + room)


def follows(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two frames differ no more than noise and a small turn of the camera explain."""
    if before.shape != after.shape:
        return False
    step = max(1, min(before.shape[:2]) // 64)
    first, second = (np.nan_to_num(f[::step, ::step].astype(float)) for f in (before, after))
    turned = np.roll(first, max(1, min(first.shape[:2]) // 16), (0, 1))
    low, high = fit_window(first)
    allowed = 1.25 * np.median(abs(first - turned)) + 0.005 * (high - low)
    return bool(np.median(abs(first - second)) <= allowed)


def _measured(raw: np.ndarray) -> np.ndarray:
    """False for NaN, and for what cameras and maps write for dead, saturated or absent pixels."""
    finite = np.isfinite(raw)
    plain = finite & (raw > -9999)
    if raw.dtype.kind != "f":
        plain &= (raw != 0) & (raw != 65535)
    values = raw[plain]
    return plain if values.size > raw.size / 2 and values.min() < values.max() else finite
