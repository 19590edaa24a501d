"""Birds, which are never labelled: one warm body between two cooler, bent, beating wings."""

import numpy as np
from numpy.random import Generator

from dronedet_core.data.simulator.sprites import draw_spots
from dronedet_core.data.simulator.textures import Plane, log_uniform

SHORTEST_WINGSPAN = 11  # any smaller, and nothing would tell a bird from a drone


class Bird:
    def __init__(self, rng: Generator, width: int, height: int) -> None:
        self._half_span = log_uniform(rng, SHORTEST_WINGSPAN, 30) / 2
        self._start = rng.uniform(0, 1, 2) * [width, 0.75 * height]
        self._velocity = np.array([rng.choice([-1, 1]) * rng.uniform(30, 90), rng.normal(0, 10)])
        self._lap = np.array([width, height]) + 80
        self._beat_rate, self._beat_phase = rng.uniform(12, 28), rng.uniform(0, 2 * np.pi)
        self._bank, self._turn = rng.normal(0, 0.3), rng.uniform(0.2, 1.0)
        self._contrast = log_uniform(rng, 0.1, 0.45)

    def paint(self, heat: Plane, seconds: float, optics_blur: float) -> None:
        # A bird that leaves by one edge comes back by the other, wrapping out of sight.
        centre = (self._start + self._velocity * seconds + 40) % self._lap - 40
        beat = self._beat_phase + self._beat_rate * seconds
        wing, body = np.linspace(-1, 1, 25), np.linspace(-0.45, 0.4, 7)
        # The tips lag behind the shoulders, which bends the wing.
        lift = (0.3 + 0.65 * np.sin(beat)) * abs(wing) - (0.3 + 0.3 * np.cos(beat)) * wing**2
        facing = np.sign(self._velocity[0]) * np.sin(self._turn)
        x = np.concatenate(
            [wing * np.cos(0.7 * self._turn) - 0.3 * facing * wing**2, body * facing]
        )
        y = np.concatenate([-lift, -0.3 * body])
        cos, sin = np.cos(self._bank), np.sin(self._bank)
        offsets = np.stack([x * cos - y * sin, x * sin + y * cos], axis=1) * self._half_span
        radii = np.concatenate([0.1 - 0.05 * abs(wing), 0.13 - 0.16 * abs(body)]) * self._half_span
        heats = np.concatenate([np.full(len(wing), 0.7), np.full(len(body), 0.6)])
        sprite = draw_spots(centre + offsets, radii, heats, min(optics_blur, 0.9), 1.5)
        region, glow = sprite.overlap(heat.shape)
        heat[region] += self._contrast * glow
