"""One seeded shot: backdrop, birds and swarm, seen through a sensor, under an overlay."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng
from numpy.typing import NDArray

from dronedet_core.data.simulator.backdrop import Backdrop, Photograph
from dronedet_core.data.simulator.birds import Bird
from dronedet_core.data.simulator.overlay import Overlay
from dronedet_core.data.simulator.sensor import Sensor
from dronedet_core.data.simulator.settings import (
    BACKGROUNDS,
    FRAMES_PER_SECOND,
    SCENES,
    SceneSettings,
    check_whole_number,
)
from dronedet_core.data.simulator.swarm import Swarm
from dronedet_core.data.simulator.textures import Plane
from dronedet_core.errors import InputError

_DEFAULTS = SceneSettings()


@dataclass(frozen=True)
class SimulatedFrame:
    pixels: NDArray[np.uint8]  # (H, W), white-hot
    boxes: NDArray[np.float32]  # (N, 4) xyxy in pixels, clipped to the frame
    track_ids: NDArray[np.int64]  # (N,), steady through a clip
    scene: str
    background: str


def simulate_still(
    seed: int, settings: SceneSettings = _DEFAULTS, scenery: Plane | None = None
) -> SimulatedFrame:
    """The first frame of the clip with this seed and these settings.

    `scenery`, a picture of the frame's size with values from 0 to 1, replaces the background.
    """
    check_whole_number("The seed", seed, 0)
    if scenery is not None and scenery.shape != (settings.height, settings.width):
        raise InputError(f"The scenery must be one grey plane, {settings.width}×{settings.height}.")
    return next(_film(seed, 1, settings, scenery))


def simulate_clip(
    seed: int, frames: int, settings: SceneSettings = _DEFAULTS
) -> Iterator[SimulatedFrame]:
    """Frames at 25 a second, each made when it is asked for. Bad arguments are refused at once."""
    check_whole_number("The seed", seed, 0)
    check_whole_number("The number of frames", frames, 1)
    return _film(seed, frames, settings)


def _film(
    seed: int, frames: int, settings: SceneSettings, scenery: Plane | None = None
) -> Iterator[SimulatedFrame]:
    # Each part has its own stream, so a seed keeps its camera and backdrop whatever the swarm.
    streams = [default_rng(child) for child in SeedSequence(seed).spawn(7)]
    choice_rng, sensor_rng, backdrop_rng, bird_rng, swarm_rng, overlay_rng, noise_rng = streams
    scene, background, count = _choose(choice_rng, settings)
    shape = (settings.height, settings.width)

    sensor = Sensor(sensor_rng, shape)
    if scenery is None:
        backdrop: Backdrop | Photograph = Backdrop(
            backdrop_rng, background, shape, sensor.optics_blur
        )
    else:
        backdrop, background = Photograph(backdrop_rng, scenery), "photograph"
    bird_count = max(int(bird_rng.integers(-5, 5)), 0)
    birds = [Bird(bird_rng, settings.width, settings.height) for _ in range(bird_count)]
    swarm = Swarm(swarm_rng, scene, count, settings, sensor, backdrop) if count else None
    overlay = Overlay(overlay_rng, shape)

    for index in range(frames):
        seconds = index / FRAMES_PER_SECOND
        heat = sensor.expose(backdrop.view(seconds))
        for bird in birds:
            bird.paint(heat, seconds, sensor.optics_blur)
        boxes = swarm.paint(heat, seconds) if swarm else np.empty((0, 4), dtype=np.float32)
        heat = sensor.read_out(noise_rng, heat)
        overlay.paint(heat, seconds, boxes)
        track_ids = np.arange(count, dtype=np.int64)
        yield SimulatedFrame(sensor.encode(heat), boxes, track_ids, scene, background)


def _choose(rng: Generator, settings: SceneSettings) -> tuple[str, str, int]:
    """The scene, background and number of drones. All are drawn even where some are given."""
    scene = SCENES[rng.integers(len(SCENES))]
    background = BACKGROUNDS[rng.integers(len(BACKGROUNDS))]
    count = int(rng.integers(20, 31))
    return (
        settings.scene or scene,
        settings.background or background,
        count if settings.drones is None else int(settings.drones),
    )
