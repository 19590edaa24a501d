"""Everything behind the swarm, painted once per shot."""

import numpy as np
from numpy.random import Generator

from dronedet_core.data.simulator.sky import paint_sky
from dronedet_core.data.simulator.structures import paint_fixtures, paint_skyline
from dronedet_core.data.simulator.terrain import paint_hills, paint_sea, paint_trees
from dronedet_core.data.simulator.textures import Plane, Shape, blur

SWAY = 8  # pixels that the camera may drift each way


class Backdrop:
    """A painting a little larger than the frame, over which the camera sways."""

    def __init__(self, rng: Generator, background: str, shape: Shape, optics_blur: float) -> None:
        self._shape = shape
        heat = _paint(rng, background, (shape[0] + 2 * SWAY + 1, shape[1] + 2 * SWAY + 1))
        # A long lens focused on the swarm leaves the ground soft.
        defocus = rng.uniform(1.2, 2.2) if rng.random() < 0.15 else 0.0
        if background not in ("sky", "cloud"):
            heat = blur(heat, max(optics_blur, defocus))
        self._heat = heat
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


def _paint(rng: Generator, background: str, shape: Shape) -> Plane:
    if background == "sky":
        return paint_sky(rng, shape, rng.uniform(0.03, 0.25))
    if background == "cloud":
        return paint_sky(rng, shape, rng.uniform(0.6, 1.3))
    heat = paint_sky(rng, shape, max(rng.uniform(-0.3, 0.8), 0))
    heat *= rng.uniform(0.55, 1)  # warm ground takes the upper part of the display's range
    if background == "skyline":
        paint_fixtures(rng, heat, paint_skyline(rng, heat))
        if rng.random() < 0.4:
            paint_trees(rng, heat, rng.uniform(0.88, 0.97) * shape[0])
    elif background == "sea":
        paint_fixtures(rng, heat, paint_sea(rng, heat), afloat=True)
    else:
        (paint_trees if background == "trees" else paint_hills)(rng, heat)
        if rng.random() < 0.35:
            paint_fixtures(rng, heat, int(0.75 * shape[0]))
    return heat
