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


class Sensor:
    def __init__(self, rng: Generator, shape: Shape) -> None:
        height, width = shape
        self.optics_blur = log_uniform(rng, 0.5, 1.25)  # σ in pixels
        self.noise = log_uniform(rng, 0.002, 0.018)
        self.white = rng.uniform(0.88, 1)
        self._gain = rng.uniform(0.75, 1.3)
        self._halo_width = rng.uniform(1, 1.5)
        self._sharpening = rng.uniform(0.4, 1.8) if rng.random() < 0.6 else 0.0
        self._jpeg_quality = int(rng.integers(50, 92)) if rng.random() < 0.65 else None

        # The lens barrel radiates, so the corners of a thermal image are more often bright.
        x, y = rng.normal(0, 0.12, 2).tolist()
        radius_squared = (
            ramp(width, x - 1, x + 1) ** 2 + ramp(height, y - 1, y + 1)[:, None] ** 2
        ) / 2
        vignette = rng.uniform(-0.15, 0.3) if rng.random() < 0.5 else 0.0
        brightness = 0.35 * (1 - self._gain) + rng.uniform(-0.05, 0.08)
        self._shading = brightness + vignette * np.minimum(radius_squared**2, 1)

        # Each column has its own amplifier, and each pixel its own offset.
        self._fixed_pattern = white_noise(rng, shape) * (self.noise * rng.uniform(0, 0.6))
        self._fixed_pattern += white_noise(rng, (1, width)) * (self.noise * rng.uniform(0, 0.5))
        self._line_noise = self.noise * rng.uniform(0, 0.3)
        self._grain = rng.uniform(0.4, 0.75)

    def expose(self, heat: Plane) -> Plane:
        """Map a backdrop to the display's range. Drones come after, so their contrast is known."""
        exposed = heat * self._gain + self._shading
        # Automatic gain rolls off at both ends, where it would otherwise clip.
        exposed -= 0.5 * np.maximum(exposed - 0.62, 0)
        exposed -= 0.6 * np.minimum(exposed - 0.08, 0)
        return exposed

    def read_out(self, rng: Generator, heat: Plane) -> Plane:
        """Add noise, then the sharpening that leaves a dark halo around warm things."""
        noise = blur(white_noise(rng, heat.shape), self._grain)
        noise *= 1.6 * self.noise
        noise += white_noise(rng, (len(heat), 1)) * self._line_noise
        signal = np.minimum(heat, self.white + 0.04) + self._fixed_pattern
        if self._sharpening:
            signal += self._sharpening * (signal - blur(signal, self._halo_width))
        return np.minimum(signal, self.white) + noise

    def encode(self, heat: Plane) -> NDArray[np.uint8]:
        pixels = np.clip(heat * 255 + 0.5, 0, 255).astype(np.uint8)
        if self._jpeg_quality is None:
            return pixels
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, "JPEG", quality=self._jpeg_quality)
        with Image.open(encoded) as decoded:
            return np.array(decoded)
