"""Seeded, labelled infrared pictures of drone swarms, in the scenes of GM-DETR's section 4.4."""

from dronedet_core.data.simulator.settings import (
    BACKGROUNDS,
    FRAMES_PER_SECOND,
    SCENES,
    SceneSettings,
)
from dronedet_core.data.simulator.shot import SimulatedFrame, simulate_clip, simulate_still

__all__ = [
    "BACKGROUNDS",
    "FRAMES_PER_SECOND",
    "SCENES",
    "SceneSettings",
    "SimulatedFrame",
    "simulate_clip",
    "simulate_still",
]
