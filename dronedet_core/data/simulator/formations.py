"""Arrangements of N points, each an (N, 2) array of x and y within the square from −1 to 1."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.float64]


def scatter(rng: Generator, count: int) -> Points:
    """Random places, each in its own cell of a grid so that few coincide."""
    side = int(np.ceil(np.sqrt(2.5 * count)))
    cells = np.stack(np.divmod(rng.permutation(side * side)[:count], side), axis=1)
    return (cells + rng.uniform(0.15, 0.85, (count, 2))) * 2 / side - 1


def packed_disc(count: int) -> Points:
    """A sunflower's spiral, in which neighbours are about 1.7 / √N apart."""
    index = np.arange(count)
    return _on_circle(index * np.pi * (3 - np.sqrt(5))) * np.sqrt((index + 0.5) / count)[:, None]


def ring(count: int) -> Points:
    return _on_circle(np.arange(count) * 2 * np.pi / count)


def grid(count: int) -> Points:
    columns = int(np.ceil(np.sqrt(1.3 * count)))
    cells = np.stack(np.divmod(np.arange(count), columns)[::-1], axis=1)
    return (cells - cells.max(axis=0) / 2) / max(columns - 1, 1) * 2


def line(count: int) -> Points:
    return _along([(-1, 0), (1, 0)], count)


def wedge(count: int) -> Points:
    return _along([(-1, 0.7), (0, -0.7), (1, 0.7)], count)


def triangle(count: int) -> Points:
    return _along([(-1, 0.8), (0, -0.9), (1, 0.8), (-1, 0.8)], count)


def wave(count: int) -> Points:
    return _along([(x, 0.5 * np.sin(5 * x)) for x in np.linspace(-1, 1, 40)], count)


FIGURES: tuple[Callable[[int], Points], ...] = (ring, grid, line, wedge, triangle, wave)


def _on_circle(angles: NDArray[np.floating]) -> Points:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float64)


def _along(corners: list[tuple[float, float]], count: int) -> Points:
    """Points evenly spaced along a path."""
    path = np.array(corners, dtype=float)
    distance = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    stops = (np.arange(count) + 0.5) / count * distance[-1]
    return np.stack([np.interp(stops, distance, axis) for axis in path.T], axis=1)
