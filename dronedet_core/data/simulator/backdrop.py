"""Everything behind the swarm, painted once per shot."""

import numpy as np
from numpy.random import Generator

from dronedet_core.data.simulator.sky import paint_sky
from dronedet_core.data.simulator.structures import paint_fixtures, paint_skyline
from dronedet_core.data.simulator.terrain import paint_hills, paint_sea, paint_trees
from dronedet_core.data.simulator.textures import Plane, Shape, blur, resize

SWAY = 8  # pixels that the camera may drift each way


class Backdrop:
    """A painting a little larger than the frame, over which the camera sways."""

    def __init__(self, rng: Generator, background: str, shape: Shape, optics_blur: float) -> None:
        self._shape = shape
        heat = _paint_sky(rng, background, (shape[0] + 2 * SWAY + 1, shape[1] + 2 * SWAY + 1))
        sky = heat[:, ::8].copy()
        _paint_ground(rng, background, heat)
        self.horizon = int(((heat[:, ::8] == sky).mean(axis=1) > 0.5).sum()) - SWAY  # a frame row
        # A long lens focused on the swarm leaves the ground soft.
        defocus = rng.uniform(1.2, 2.2) if rng.random() < 0.15 else 0.0
        heat = blur(heat, max(optics_blur, defocus, 0.65))
        widest = 0.66
        if background not in ("sky", "cloud"):
            widest = 1.1 if rng.random() < 0.2 else 0.85  # some cameras let the ground burn out
            if rng.random() < 0.4:
                heat = _local_contrast(rng, heat)
        self._heat = _automatic_gain(rng, heat, widest)
        ground = self._heat[self.horizon + SWAY :: 3]
        self.speckle = _speckle(ground)
        self.burnt_out = bool((ground > 0.75).sum() > 0.2 * ground.size)
        self._sway_rates = rng.uniform(0.1, 0.5, 2) * rng.choice([-1, 1], 2)

    def view(self, seconds: float) -> Plane:
        """A fresh copy of what the camera sees at this time."""
        height, width = self._shape
        x, y = (SWAY * (1 + np.sin(self._sway_rates * seconds))).tolist()
        window = self._heat[int(y) : int(y) + height + 1, int(x) : int(x) + width + 1]
        if x % 1 == y % 1 == 0:
            return window[:-1, :-1].copy()
        window = window[:-1] + y % 1 * (window[1:] - window[:-1])
        return window[:, :-1] + x % 1 * (window[:, 1:] - window[:, :-1])


class Photograph:
    """Real scenery. Drones fly all over it, and need not outshine its own hot spots."""

    speckle, burnt_out = 0.0, False

    def __init__(self, rng: Generator, scenery: Plane) -> None:
        self.horizon = len(scenery)
        self._heat = _automatic_gain(rng, scenery, rng.choice([0.66, 0.85, 1.1]).item())

    def view(self, seconds: float) -> Plane:
        return self._heat.astype(np.float32)


def _paint_sky(rng: Generator, background: str, shape: Shape) -> Plane:
    if background == "sky":
        return paint_sky(rng, shape, rng.uniform(0.02, 0.12))
    if background == "cloud":
        return paint_sky(rng, shape, rng.uniform(0.6, 1.3))
    # Warm ground takes the upper part of the display's range.
    return paint_sky(rng, shape, max(rng.uniform(-0.3, 0.8), 0)) * rng.uniform(0.55, 1)


def _paint_ground(rng: Generator, background: str, heat: Plane) -> None:
    if background == "skyline":
        paint_fixtures(rng, heat, paint_skyline(rng, heat))
        if rng.random() < 0.4:
            paint_trees(rng, heat, rng.uniform(0.88, 0.97) * len(heat))
    elif background == "sea":
        paint_fixtures(rng, heat, paint_sea(rng, heat), afloat=True)
    elif background in ("trees", "hills"):
        (paint_trees if background == "trees" else paint_hills)(rng, heat)
        if rng.random() < 0.35:
            paint_fixtures(rng, heat, int(0.75 * len(heat)))


def _local_contrast(rng: Generator, heat: Plane) -> Plane:
    """Flatten broad differences, which lifts texture and leaves a dark band above the horizon."""
    height, width = heat.shape
    cell = int(rng.integers(6, 30))
    broad = resize(blur(resize(heat, (height // cell, width // cell)), 1.0), (height, width))
    return heat - rng.uniform(0.3, 0.7) * broad


def _automatic_gain(rng: Generator, heat: Plane, widest: float) -> Plane:
    """Stretch the scene over much of the display's range, as thermal cameras do."""
    cold, warm = np.percentile(heat[::8, ::8], [1, 99]).tolist()
    gain = min(
        rng.uniform(0.5, 1) * widest / (warm - cold + 1e-6),
        rng.uniform(1.2, 2.6) * max(widest, 0.85),
    )
    spare = float(np.clip(widest - 0.05 - gain * (warm - cold), 0.14, 0.5))
    return (heat - cold) * gain + spare * rng.uniform(0.1, 0.8)


def _speckle(ground: Plane) -> float:
    """How far the brightest small spots (glints, leaves, windows) rise above their sides."""
    rise = ground[:, 10:-10] - np.maximum(ground[:, :-20], ground[:, 20:])
    return float(np.percentile(rise, 99.9)) if rise.size else 0.0
