"""Multirotors as clouds of warm spots in three dimensions."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from dronedet_core.data.simulator.sprites import Floats
from dronedet_core.data.simulator.textures import log_uniform


@dataclass(frozen=True)
class Airframe:
    """K spots, in units of an arm's length; x is right, y forward and z up."""

    places: Floats  # (K, 3)
    radii: Floats  # (K,)
    heats: Floats  # (K,)

    def project(self, yaw: float, elevation: float, roll: float) -> Floats:
        """The (K, 2) image positions, seen from `elevation` radians below the rotors' plane."""
        x, y, z = self.places.T
        right = x * np.cos(yaw) - y * np.sin(yaw)
        away = x * np.sin(yaw) + y * np.cos(yaw)
        down = away * np.sin(elevation) - z * np.cos(elevation)
        cos, sin = np.cos(roll), np.sin(roll)
        return np.stack([right * cos - down * sin, right * sin + down * cos], axis=1)


def design_airframe(rng: Generator) -> Airframe:
    """Usually a quadcopter: a battery, arms and motors, perhaps guards, legs and a gimbal."""
    rotors = 4 if rng.random() < 0.9 else 6
    angles = (np.arange(rotors) + 0.5) * 2 * np.pi / rotors
    motors = np.stack([np.cos(angles), np.sin(angles), np.full(rotors, rng.uniform(0, 0.3))], 1)
    motors[:, 1] *= rng.uniform(0.8, 1.1)
    parts: list[tuple[Floats, float, float]] = []  # places, radius, heat

    length, girth = rng.uniform(0.1, 0.4), rng.uniform(0.13, 0.26)
    belly = rng.uniform(0, 0.18)
    parts.append(
        (np.linspace((0, -length, -belly), (0, length, 0), 4), girth, rng.uniform(0.3, 0.6))
    )
    arm_heat = log_uniform(rng, 0.08, 0.55)
    parts.append((np.linspace(0.25 * motors, 0.9 * motors, 7).reshape(-1, 3), 0.06, arm_heat))
    guarded = rng.random() < 0.5
    parts.append((motors, rng.uniform(0.09, 0.13), rng.uniform(0.3 if guarded else 0.8, 1.7)))
    if guarded:  # propeller guards, or the faint rim of the spinning blades
        turn = np.linspace(0, 2 * np.pi, 18, endpoint=False)
        rim = rng.uniform(0.4, 0.68) * np.stack([np.cos(turn), np.sin(turn), 0 * turn], 1)
        parts.append(((motors[:, None] + rim).reshape(-1, 3), 0.065, rng.uniform(0.08, 0.55)))
    if rng.random() < 0.4:  # legs
        hips = motors * [0.35, 0.35, 0]
        feet = hips * 1.3 - [0, 0, rng.uniform(0.4, 0.7)]
        parts.append((np.linspace(hips, feet, 6)[1:].reshape(-1, 3), 0.055, rng.uniform(0.1, 0.4)))
    if rng.random() < 0.6:  # a gimbal below or a receiver above
        place = np.array(
            [[0, rng.uniform(0, 0.3), rng.choice([-1, -1, 1]) * rng.uniform(0.25, 0.5)]]
        )
        parts.append((place, rng.uniform(0.09, 0.15), rng.uniform(0.5, 1.2)))

    counts = [len(places) for places, _, _ in parts]
    return Airframe(
        np.concatenate([places for places, _, _ in parts]),
        np.repeat([radius for _, radius, _ in parts], counts),
        np.repeat([heat for _, _, heat in parts], counts) * rng.uniform(0.8, 1.2, sum(counts)),
    )
