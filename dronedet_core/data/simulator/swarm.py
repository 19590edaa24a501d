"""The drones of one shot: how each looks, and the box around it."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dronedet_core.data.simulator.airframes import design_airframe
from dronedet_core.data.simulator.flight import plan_flight
from dronedet_core.data.simulator.sensor import Sensor
from dronedet_core.data.simulator.settings import FRAMES_PER_SECOND, SceneSettings
from dronedet_core.data.simulator.sprites import Floats, Sprite, draw_spots
from dronedet_core.data.simulator.textures import Plane, log_uniform

VISIBLE_GLOW = 0.14  # the share of a drone's peak at which its box is drawn
BRIGHTEST_SURROUND = 0.72  # leaves room for a drone to be brighter still


class Swarm:
    def __init__(
        self, rng: Generator, scene: str, count: int, settings: SceneSettings, sensor: Sensor
    ) -> None:
        self._frame = np.array([settings.width, settings.height], dtype=float)
        self._size_limits = settings.drone_size
        self._sensor = sensor
        self._flight = plan_flight(rng, scene, count, self._frame, settings.drone_size)
        fleet = [design_airframe(rng) for _ in range(rng.choice([1, 1, 3]))]
        self._airframes = [fleet[index] for index in rng.integers(len(fleet), size=count)]

        # Yaw, elevation and roll. A swarm mostly shares a heading, and leans into the same wind.
        elevation = rng.uniform(0, 0.3) if rng.random() < 0.45 else rng.uniform(0.25, 0.95)
        shared = [rng.uniform(0, 2 * np.pi), elevation, rng.normal(0, 0.12)]
        spread = [rng.choice([0.15, 2.0]), 0.07, rng.uniform(0.02, 0.16)]
        self._attitudes = rng.normal(shared, spread, (count, 3))
        self._wobble_rates = rng.uniform(-2, 2, (count, 3))

        burnt_out = rng.random() < 0.45
        contrast = rng.uniform(0.55, 0.9) if burnt_out else log_uniform(rng, 0.14, 0.65)
        self._saturation = rng.uniform(1.8, 4.5) if burnt_out else rng.uniform(0.8, 2.2)
        # A drone smaller than the lens can resolve spreads its heat and dims.
        resolved = np.minimum(self._flight.sizes / 10, 1) ** 0.5
        self._contrasts = contrast * resolved * np.exp(rng.normal(0, 0.15, count))

    def paint(self, heat: Plane, seconds: float) -> NDArray[np.float32]:
        """Add the drones to `heat`, in place, and return their (N, 4) xyxy boxes in pixels."""
        centres = self._flight.centres_at(seconds)
        steps = self._flight.centres_at(seconds + 1 / FRAMES_PER_SECOND) - centres
        headings = steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)
        attitudes = self._attitudes + np.sin(self._wobble_rates * seconds) * [0.25, 0.05, 0.08]
        behind = heat.copy()
        boxes = np.empty((len(centres), 4))
        for index, centre in enumerate(centres):
            sprite, boxes[index] = self._draw(index, centre, headings[index], attitudes[index])
            self._blend(heat, behind, sprite, float(self._contrasts[index]))
        return np.clip(boxes, 0, np.tile(self._frame, 2)).astype(np.float32)

    def _draw(
        self, index: int, centre: Floats, heading: Floats, attitude: Floats
    ) -> tuple[Sprite, Floats]:
        airframe, size = self._airframes[index], float(self._flight.sizes[index])
        # People who label drones leave a little room around the glow.
        margin = min(0.06 * size, 1.2)
        blur = min(self._sensor.optics_blur, max(size / 6, 0.42))
        smear = self._flight.smear * size
        outline = airframe.project(*attitude)
        span = np.ptp(outline, axis=0).max() + 0.35
        scale = max(size - 2 * margin - 2 * blur - smear * abs(heading[0]), 0.25 * size) / span

        exposures = int(min(smear / (1.5 * blur), 7)) + 1
        trail = ((np.arange(exposures) + 0.5) / exposures - 0.5)[:, None, None] * smear * heading
        offsets = (outline * scale + trail).reshape(-1, 2)
        radii, heats = (
            np.tile(airframe.radii * scale, exposures),
            np.tile(airframe.heats, exposures),
        )

        # How much of the shape shows is known only once it is drawn, so a drone whose box breaks
        # the size limits is drawn again at the zoom that mends it.
        zoom = 1.0
        for _ in range(3):
            sprite = draw_spots(
                centre + offsets * zoom, radii * zoom, heats, blur * zoom, self._saturation
            )
            box = sprite.extent(VISIBLE_GLOW)
            sides = box[2:] - box[:2] + 2 * margin
            longer = float(sides.max())
            correction = min(max(longer, self._size_limits[0]), self._size_limits[1]) / longer
            if abs(correction - 1) < 0.03:
                break
            zoom *= correction
        middle, half = (box[:2] + box[2:]) / 2, sides * correction / 2
        return sprite, np.concatenate([middle - half, middle + half])

    def _blend(self, heat: Plane, behind: Plane, sprite: Sprite, contrast: float) -> None:
        """Paint a drone bright enough to stand out from the noise and clutter around it."""
        region, glow = sprite.overlap(heat.shape)
        surround, patch = behind[region], heat[region]
        level = float((surround * glow).sum() / glow.sum())
        faintest = 0.075 + 4 * self._sensor.noise + 3 * float(surround.std())
        peak = min(level + max(contrast, faintest), self._sensor.white + 0.04)
        if level > BRIGHTEST_SURROUND - 0.1:
            # Before a hot wall no warmer grey is left, so the cool airframe shows as a dark rim.
            excess = np.maximum(surround - BRIGHTEST_SURROUND + 0.1, 0)
            patch -= excess * np.minimum(glow * 25, 1)
        patch += glow * (np.maximum(peak, patch * (patch > surround)) - patch)
