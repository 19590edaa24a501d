"""The drones of one shot: how each looks, and the box around it."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dronedet_core.data.simulator.airframes import design_airframe
from dronedet_core.data.simulator.backdrop import Backdrop, Photograph
from dronedet_core.data.simulator.flight import plan_flight
from dronedet_core.data.simulator.sensor import OVERSHOOT, Sensor
from dronedet_core.data.simulator.settings import FRAMES_PER_SECOND, SceneSettings
from dronedet_core.data.simulator.sprites import Floats, Sprite, draw_spots
from dronedet_core.data.simulator.textures import Plane, blur, log_uniform

VISIBLE_GLOW = 0.16  # the share of a drone's peak at which its box is drawn
HEADROOM = 0.36  # how far below white the ground just behind a drone is kept


class Swarm:
    def __init__(
        self,
        rng: Generator,
        scene: str,
        count: int,
        settings: SceneSettings,
        sensor: Sensor,
        backdrop: Backdrop | Photograph,
    ) -> None:
        self._frame = np.array([settings.width, settings.height], dtype=float)
        self._size_limits = settings.drone_size
        self._sensor, self._backdrop = sensor, backdrop
        # Half of the swarms also pass in front of the ground, unless it is too bright to show them.
        lowest = settings.height
        if rng.random() < 0.5 or backdrop.burnt_out:
            lowest = max(backdrop.horizon, int((0.3 if backdrop.burnt_out else 0.55) * lowest))
        airspace = np.minimum(self._frame, [settings.width, lowest])
        self._flight = plan_flight(rng, scene, count, airspace, settings.drone_size)
        fleet = [design_airframe(rng) for _ in range(rng.choice([1, 1, 3]))]
        self._airframes = [fleet[index] for index in rng.integers(len(fleet), size=count)]

        # Yaw, elevation and roll. A swarm mostly shares a heading, and leans into the same wind.
        elevation = rng.uniform(0, 0.3) if rng.random() < 0.45 else rng.uniform(0.25, 0.8)
        shared = [rng.uniform(0, 2 * np.pi), elevation, rng.normal(0, 0.12)]
        spread = [rng.choice([0.15, 2.0]), 0.07, rng.uniform(0.02, 0.16)]
        self._attitudes = rng.normal(shared, spread, (count, 3))
        self._wobble_rates = rng.uniform(-2, 2, (count, 3))

        burnt_out = rng.random() < 0.45
        contrast = rng.uniform(0.45, 0.85) if burnt_out else log_uniform(rng, 0.14, 0.65)
        self._saturation = rng.uniform(1.8, 4.5) if burnt_out else rng.uniform(1.3, 3)
        self._saturation *= 1 - self._flight.smear  # a streak spreads the same heat more thinly
        # A drone smaller than the lens can resolve spreads its heat and dims.
        resolved = np.minimum(self._flight.sizes / 10, 1) ** 0.5
        self._contrasts = contrast * resolved * np.exp(rng.normal(0, 0.15, count))

    def paint(self, heat: Plane, seconds: float) -> NDArray[np.float32]:
        """Add the drones to `heat`, in place, and return their (N, 4) xyxy boxes in pixels."""
        centres = self._flight.centres_at(seconds)
        steps = self._flight.centres_at(seconds + 1 / FRAMES_PER_SECOND) - centres
        headings = steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)
        attitudes = self._attitudes + np.sin(self._wobble_rates * seconds) * [0.25, 0.05, 0.08]
        boxes, sprites = np.empty((len(centres), 4)), []
        for index, centre in enumerate(centres):
            sprite, boxes[index] = self._draw(index, centre, headings[index], attitudes[index])
            self._dim_behind(heat, sprite)
            sprites.append(sprite)
        behind = heat.copy()
        # Over the ground a drone has to outshine the glints, or a small one could be any of them.
        over_ground = np.clip((centres[:, 1] - self._backdrop.horizon) / 30 + 1, 0, 1)
        contrasts = np.maximum(self._contrasts, 1.5 * self._backdrop.speckle * over_ground)
        for sprite, contrast in zip(sprites, contrasts.tolist(), strict=True):
            self._blend(heat, behind, sprite, contrast)
        return np.clip(boxes, 0, np.tile(self._frame, 2)).astype(np.float32)

    def _draw(
        self, index: int, centre: Floats, heading: Floats, attitude: Floats
    ) -> tuple[Sprite, Floats]:
        airframe, size = self._airframes[index], float(self._flight.sizes[index])
        # People who label drones leave a little room around the glow.
        margin = min(0.075 * size, 1.5)
        softness = min(self._sensor.optics_blur, max(size / 9, 0.42))
        smear = self._flight.smear * size
        outline = airframe.project(*attitude)
        span = np.ptp(outline, axis=0).max() + 0.35
        scale = max(size - 2 * margin - 2 * softness - smear * abs(heading[0]), 0.25 * size) / span

        exposures = int(min(smear / (1.5 * softness), 9)) + 1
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
                centre + offsets * zoom, radii * zoom, heats, softness * zoom, self._saturation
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
        level, clutter = float(surround.mean()), float(surround.std())
        faintest = 0.1 + 4 * self._sensor.noise + (4 + 2 * self._sensor.sharpening) * clutter
        peak = min(level + max(contrast, faintest), self._sensor.white + OVERSHOOT)
        patch += glow * np.maximum(peak - patch, 0)

    def _dim_behind(self, heat: Plane, sprite: Sprite) -> None:
        """Darken hot ground just behind a drone, which could not otherwise be brighter."""
        wide = Sprite(np.pad(sprite.glow, 3), sprite.left - 3, sprite.top - 3)
        region, _ = wide.overlap(heat.shape)
        excess = heat[region] - (self._sensor.white - HEADROOM)
        if excess.max() > 0:
            spread = blur(wide.glow, 2.0)
            halo = Sprite(np.minimum(3 * spread / spread.max(), 1), wide.left, wide.top)
            heat[region] -= np.maximum(excess, 0) * halo.overlap(heat.shape)[1]
