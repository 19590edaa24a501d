"""A thermal camera: its lens, detector, sharpening and video encoder, all drawn from the seed."""

import io

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from dronedet_core.data.simulator.textures import (
    Plane,
    Shape,
    blur,
    log_uniform,
    ramp,
    white_noise,
)

OVERSHOOT = 0.04  # how far above white the detector still responds


class Sensor:
    def __init__(self, rng: Generator, shape: Shape) -> None:
        height, width = shape
        self.optics_blur = 0.42 + 0.9 * rng.random() ** 2  # σ in pixels
        self.noise = log_uniform(rng, 0.0015, 0.016)
        self.white = rng.uniform(0.88, 1)
        self._halo_width = rng.uniform(1, 1.5)
        self.sharpening = rng.uniform(0.4, 2.3) if rng.random() < 0.6 else 0.0
        self._jpeg_quality = int(rng.integers(50, 92)) if rng.random() < 0.65 else None

        # The lens barrel radiates, so the corners of a thermal image are more often bright.
        x, y = rng.normal(0, 0.12, 2).tolist()
        radius_squared = (
            ramp(width, x - 1, x + 1) ** 2 + ramp(height, y - 1, y + 1)[:, None] ** 2
        ) / 2
        vignette = rng.choice([0, 0, 0, -0.15, 0.2, 0.5]).item() * rng.uniform(0.4, 1)
        self._shading = vignette * np.minimum(radius_squared**2, 1)

        # Each column has its own amplifier, and each pixel its own offset.
        pattern = self.noise / (1 + self.sharpening)  # sharpening amplifies it again
        self._fixed_pattern = white_noise(rng, shape) * (pattern * rng.uniform(0, 0.7))
        self._fixed_pattern += white_noise(rng, (1, width)) * (pattern * rng.uniform(0, 0.5))
        self._line_noise = self.noise * rng.uniform(0, 0.3)
        self._grain = rng.uniform(0.4, 0.75)

    def expose(self, heat: Plane) -> Plane:
        """Shade a backdrop as the lens does. Drones come after, so their contrast is known."""
        exposed = heat + self._shading
        # The tone curve rolls off at both ends, where it would otherwise clip.
        exposed -= 0.4 * np.maximum(exposed - 0.7, 0)
        exposed -= 0.6 * np.minimum(exposed - 0.08, 0)
        return np.minimum(exposed, self.white)

    def read_out(self, rng: Generator, heat: Plane) -> Plane:
        """Add noise, then the sharpening that leaves a dark halo around warm things."""
        noise = blur(white_noise(rng, heat.shape), self._grain)
        noise *= 1.6 * self.noise
        noise += white_noise(rng, (len(heat), 1)) * self._line_noise
        signal = np.minimum(heat, self.white + OVERSHOOT) + self._fixed_pattern
        if self.sharpening:
            signal += self.sharpening * (signal - blur(signal, self._halo_width))
        return np.minimum(signal, self.white) + noise

    def encode(self, heat: Plane) -> NDArray[np.uint8]:
        pixels = np.clip(heat * 255 + 0.5, 0, 255).astype(np.uint8)
        if self._jpeg_quality is None:
            return pixels
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, "JPEG", quality=self._jpeg_quality)
        with Image.open(encoded) as decoded:
            return np.array(decoded)
