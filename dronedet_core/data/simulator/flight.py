"""How the swarm flies in each of the six scenes (GM-DETR, section 4.4).

A path is a smooth, bounded function of time, so a clip can run for ever and keeps no history.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dronedet_core.data.simulator.formations import FIGURES, Points, packed_disc, scatter
from dronedet_core.data.simulator.textures import log_uniform

Path = Callable[[float], Points]  # seconds -> (N, 2) centres in pixels
Sizes = NDArray[np.float64]  # (N,) longer box sides in pixels
Frame = NDArray[np.float64]  # width and height in pixels


@dataclass(frozen=True)
class Flight:
    centres_at: Path
    sizes: Sizes
    smear: float  # the share of a drone's size that is motion blur


def plan_flight(
    rng: Generator, scene: str, count: int, frame: Frame, size_limits: tuple[float, float]
) -> Flight:
    """Plan a flight of at least one drone in which every centre stays inside the frame."""
    smallest, largest = size_limits
    typical = log_uniform(rng, *size_limits) if rng.random() < 0.3 else rng.uniform(*size_limits)
    if scene != "motion-blur":  # a crowd has to be further away to fit in the frame
        typical = min(typical, max(0.3 * np.sqrt(frame.prod() / count), smallest))
    depth = rng.uniform(0.05, 0.2) if rng.random() < 0.8 else 0.45
    sizes = np.clip(typical * np.exp(depth * rng.normal(size=count)), smallest, largest)
    if scene == "occlusion":  # partners are next in size, so neither swallows the other
        sizes = np.sort(sizes)
    path = _PATHS[scene](rng, sizes, frame)
    smear = rng.uniform(0.3, 0.55) if scene == "motion-blur" else max(rng.uniform(-0.4, 0.12), 0)
    return Flight(lambda seconds: np.clip(path(seconds), 1, frame - 1), sizes, smear)


def _formation_change(rng: Generator, sizes: Sizes, frame: Frame) -> Path:
    count = len(sizes)
    figures = [FIGURES[index](count) for index in rng.permutation(len(FIGURES))[:2]]
    figures.insert(rng.integers(3), scatter(rng, count))
    # Keeping the left-to-right order shortens the moves between figures.
    figures = [figure[np.argsort(figure[:, 0])] for figure in figures]
    start, period = rng.uniform(0.25, 0.75), rng.uniform(3.5, 6)
    place, hover = _placement(rng, frame, rng.uniform(0.65, 1)), _hover(rng, sizes, 0.3)

    def path(seconds: float) -> Points:
        stage, progress = divmod(start + seconds / period, 1)
        old, new = figures[int(stage) % 3], figures[(int(stage) + 1) % 3]
        eased = (1 - np.cos(np.pi * progress)) / 2
        return place(old + eased * (new - old), seconds) + hover(seconds)

    return path


def _dense(rng: Generator, sizes: Sizes, frame: Frame) -> Path:
    offsets = _flock(rng, sizes, frame * 0.48)
    centre, hover = _roam(rng, frame, abs(offsets).max(axis=0)), _hover(rng, sizes, 0.3)
    return lambda seconds: centre(seconds) + offsets + hover(seconds)


def _occlusion(rng: Generator, sizes: Sizes, frame: Frame) -> Path:
    """A loose swarm in which some drones circle a partner, so near that their boxes overlap."""
    pairs = min(len(sizes) // 2, max(1, int(len(sizes) * rng.uniform(0.15, 0.35))))
    followers = 2 * rng.permutation(len(sizes) // 2)[:pairs] + 1
    leaders = np.delete(np.arange(len(sizes)), followers)
    lead = _loose(rng, sizes[leaders], frame, min(rng.uniform(0.6, 1.2), 1))
    reach = ((sizes[followers - 1] + sizes[followers]) / 2)[:, None] * [0.65, 0.33]
    phases, rates = rng.uniform(0, 2 * np.pi, pairs), rng.uniform(0.4, 1.2, pairs)

    def path(seconds: float) -> Points:
        centres, angles = np.empty((len(sizes), 2)), phases + rates * seconds
        orbits = reach * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        centres[leaders] = lead(seconds)
        centres[followers] = centres[followers - 1] + orbits
        return centres

    return path


def _clusters(rng: Generator, sizes: Sizes, frame: Frame) -> Path:
    """Two to four flocks, each roaming its own quarter of the frame."""
    groups = np.array_split(sizes, min(int(rng.integers(2, 5)), len(sizes)))
    corners = rng.permutation([[0, 0], [0, 1], [1, 0], [1, 1]]) * frame / 2
    flocks = [_flock(rng, group, frame * 0.19) for group in groups]
    centres = [_roam(rng, frame / 2, abs(flock).max(axis=0) + frame * 0.05) for flock in flocks]
    hover = _hover(rng, sizes, 0.25)

    def path(seconds: float) -> Points:
        places = zip(corners, centres, flocks, strict=False)
        gathered = [corner + centre(seconds) + flock for corner, centre, flock in places]
        return np.concatenate(gathered) + hover(seconds)

    return path


def _motion_blur(rng: Generator, sizes: Sizes, frame: Frame) -> Path:
    """A loose swarm that sweeps fast around an ellipse."""
    places, radii = (1 + 0.66 * scatter(rng, len(sizes))) * frame / 2, frame * [0.16, 0.06]
    phases = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.15, (len(sizes), 1)) + [np.pi / 2, 0]
    rate = rng.uniform(1.6, 2.4) * rng.choice([-1, 1])
    return lambda seconds: places + radii * np.sin(phases + rate * seconds)


def _formation_shapes(rng: Generator, sizes: Sizes, frame: Frame) -> Path:
    figure = FIGURES[rng.integers(len(FIGURES))](len(sizes))
    spacing = np.linalg.norm(figure[1] - figure[0]) if len(sizes) > 1 else 1.0
    needed = 1.3 * sizes.mean() / (spacing * frame[0] / 2)
    place = _placement(rng, frame, min(max(rng.uniform(0.45, 0.9), needed), 0.95))
    hover = _hover(rng, sizes, 0.08)
    return lambda seconds: place(figure, seconds) + hover(seconds)


_PATHS: dict[str, Callable[[Generator, Sizes, Frame], Path]] = {
    "formation-change": _formation_change,
    "dense": _dense,
    "occlusion": _occlusion,
    "clusters": _clusters,
    "motion-blur": _motion_blur,
    "formation-shapes": _formation_shapes,
}


def _loose(rng: Generator, sizes: Sizes, frame: Frame, fill: float) -> Path:
    offsets = scatter(rng, len(sizes)) * fill * frame / 2
    centre, hover = _roam(rng, frame, fill * frame / 2), _hover(rng, sizes, 0.6)
    return lambda seconds: centre(seconds) + offsets + hover(seconds)


def _flock(rng: Generator, sizes: Sizes, most_reach: Frame) -> Points:
    """Offsets from a flock's centre that leave neighbours one to two sizes apart."""
    radius = (sizes.mean() + 3) * rng.uniform(1.3, 2.1) * np.sqrt(len(sizes)) / 1.7
    reach = np.minimum(radius * np.array([rng.uniform(1, 1.4), rng.uniform(0.7, 1)]), most_reach)
    disc = packed_disc(len(sizes)) + rng.uniform(-0.3, 0.3, (len(sizes), 2)) / np.sqrt(len(sizes))
    return disc @ _rotation(rng.uniform(0, 2 * np.pi)) * reach


def _placement(rng: Generator, frame: Frame, fill: float) -> Callable[[Points, float], Points]:
    """Map a figure to pixels: tilted, rocking, and spanning at most `fill` of the frame."""
    reach = fill * frame / 2 * [1, rng.uniform(0.65, 1)]
    centre, tilt, rate = _roam(rng, frame, reach), rng.normal(0, 0.25), rng.uniform(0.1, 0.3)

    def place(figure: Points, seconds: float) -> Points:
        turn = _rotation(tilt + 0.2 * np.sin(rate * seconds))
        turned = figure @ turn
        return centre(seconds) + turned / max(abs(turned).max(), 1) * reach

    return place


def _roam(rng: Generator, frame: Frame, reach: Frame) -> Path:
    """The slow drift of a group's centre, which keeps `reach` away from the frame's edges."""
    room = np.maximum(frame / 2 - reach, 0)
    phases, rates = np.arcsin(rng.uniform(-1, 1, 2)), rng.uniform(-0.3, 0.3, 2)
    return lambda seconds: frame / 2 + room * np.sin(phases + rates * seconds)


def _hover(rng: Generator, sizes: Sizes, share: float) -> Path:
    """Each drone's own wander about its place, by up to `share` of its size."""
    phases, rates = (
        rng.uniform(0, 2 * np.pi, (len(sizes), 2)),
        rng.uniform(0.4, 1.5, (len(sizes), 2)),
    )
    return lambda seconds: share * sizes[:, None] * np.sin(phases + rates * seconds)


def _rotation(angle: float) -> Points:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
