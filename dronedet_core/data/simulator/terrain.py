"""Hills, trees and sea. Each painter covers the lower part of a sky, in place, far to near."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from dronedet_core.data.simulator.textures import (
    Plane,
    fractal_line,
    fractal_noise,
    log_uniform,
    ramp,
    smoothstep,
)


def paint_hills(rng: Generator, heat: Plane) -> None:
    """Ridges of sunlit rock and cool scrub, hazier with distance."""
    height, width = heat.shape
    horizon = rng.uniform(0.15, 0.7) * height
    crests = np.linspace(horizon, height, rng.integers(2, 5), endpoint=False)
    ridges = [
        crest + rng.uniform(0.02, 0.09) * height * fractal_line(rng, width, 700, 1.65)
        for crest in crests.tolist()
    ]
    top = int(np.clip(min(ridge.min() for ridge in ridges) - 6, 0, height - 8))
    land = heat[top:]
    relief = fractal_noise(rng, land.shape, rng.uniform(60, 160), 1.9, rng.uniform(1, 2.5))
    grain = fractal_noise(rng, land.shape, rng.uniform(5, 16), 1.45, rng.uniform(0.7, 2))
    bare = smoothstep(relief * rng.uniform(0.5, 1.2) + grain * 0.3 + rng.uniform(-0.4, 0.7))
    # Folding the relief about zero cuts sharp gullies, which the sun lights from one side.
    folds = abs(relief)
    slopes = np.tanh(4 * (folds - np.roll(folds, (2, int(rng.choice([-3, 3]))), axis=(0, 1))))
    surface = 0.16 * (bare - 0.4) + (0.04 + 0.05 * bare) * slopes + 0.018 * grain + 0.02 * relief
    surface += np.maximum(grain - 1.7, 0) * rng.uniform(0, 0.2)  # sun-baked boulders
    ruggedness, warmth = rng.uniform(0.6, 1.6), rng.uniform(0.36, 0.56)
    for index, ridge in enumerate(ridges):
        nearness = (index + 1) / len(ridges)
        start = int(np.clip(ridge.min() - 6 - top, 0, len(land)))
        below = ramp(len(land), top, height - 1)[start:, None] - ridge
        cover = np.clip(below + 1.6 * nearness * grain[start:], 0, 1)
        face = np.roll(surface[start:], 211 * index, axis=1) * (ruggedness * (0.2 + nearness))
        face += warmth + rng.normal(0, 0.05) - np.minimum(below, 120) * rng.uniform(-2e-4, 6e-4)
        land[start:] += cover * (face - land[start:])
    if rng.random() < 0.6:
        _plant_trees(rng, land, grain, rng.uniform(28, 70), warmth - 0.07, 0.6 * len(land))


def paint_trees(rng: Generator, heat: Plane, horizon: float | None = None) -> None:
    """A wood whose top is near row `horizon`, sometimes with trunks and a field before it."""
    height, width = heat.shape
    horizon = rng.uniform(0.45, 0.82) * height if horizon is None else horizon
    crown = log_uniform(rng, 16, 60)
    top = int(np.clip(horizon - 3 * crown, 0, height - 8))
    wood = heat[top:]
    leaves = fractal_noise(rng, wood.shape, crown / 3, rng.uniform(1.1, 1.5))
    warmth = rng.uniform(0.42, 0.68)
    rows = ramp(len(wood), top, height - 1)[:, None]
    treetops = horizon + crown * (0.6 * fractal_line(rng, width, 500, 1.3) + 0.9)
    cover = np.clip((rows - treetops) / 3 + crown / 12 * leaves, 0, 1)
    wood += cover * (warmth - 0.12 + 0.035 * leaves - wood)
    _plant_trees(rng, wood, leaves, 2 * crown, warmth, horizon - top + 1.2 * crown)
    edge = int(horizon - top + crown * rng.uniform(2.5, 4))
    if rng.random() < 0.5 and edge < len(wood) - 8:
        stems = wood[max(edge - int(1.2 * crown), 0) : edge + 8]
        trunks = 0.08 * fractal_line(rng, width, 14, 1.2) + warmth
        stems += ramp(len(stems), 0, 0.7)[:, None] * (trunks - stems)
        field = wood[edge:]
        grass = warmth - rng.uniform(0.05, 0.2) + 0.012 * leaves[edge:]
        grass += 0.014 * fractal_noise(rng, field.shape, 30, 1.5, 20)
        verge = 5 + 2.5 * fractal_line(rng, width, 600, 1.3)
        cover = smoothstep(
            (ramp(len(field), 0, len(field))[:, None] - verge) / 4 + leaves[edge:] / 4
        )
        field += cover * (grass - field)


def paint_sea(rng: Generator, heat: Plane) -> int:
    """Waves that grow towards the camera, glints and perhaps a coast. Returns the horizon's row."""
    height, width = heat.shape
    horizon = int(rng.uniform(0.15, 0.72) * height)
    water = heat[horizon:]
    nearness = ramp(len(water))[:, None]
    ripples = fractal_noise(rng, water.shape, rng.uniform(2, 4), 1.6, rng.uniform(3, 6))
    swell = fractal_noise(rng, water.shape, rng.uniform(7, 18), 1.7, rng.uniform(4, 8))
    waves = ripples * (0.8 - 0.3 * nearness) + swell * (0.25 + 0.7 * nearness)
    glints = np.maximum(waves - rng.uniform(1.2, 2), 0) * rng.uniform(0.03, 0.22)
    water[:] = (waves * log_uniform(rng, 0.008, 0.04) + glints) * (0.4 + 0.8 * nearness)
    water += rng.uniform(0.1, 0.36) + rng.uniform(-0.06, 0.2) * np.exp(-4 * nearness)
    water += 0.008 * fractal_line(rng, len(water), 40, 1.2)[:, None]
    if rng.random() < 0.65:
        shore = heat[max(horizon - 70, 0) : horizon + 2]
        rise = rng.uniform(4, 20) * (fractal_line(rng, width, 900, 1.45) + rng.uniform(-0.2, 1.5))
        cover = np.clip(rise - ramp(len(shore), len(shore) - 1, 0)[:, None], 0, 1)
        rock = rng.uniform(0.45, 0.68) + 0.05 * fractal_noise(rng, shore.shape, 10, 1.4, 3)
        shore += cover * (rock - shore)
    return horizon


def _plant_trees(
    rng: Generator, heat: Plane, leaves: Plane, tallest: float, warmth: float, first_row: float
) -> None:
    """Trees with their feet below `first_row`, drawn as plain shapes and frayed by `leaves`."""
    height, width = heat.shape
    stencil = Image.new("L", (width, height))
    pen = ImageDraw.Draw(stencil)
    count = int(min(rng.uniform(4, 9) * width * max(height - first_row, 20) / tallest**2, 450))
    conifers = rng.choice([0.0, 0.3, 1.0])
    feet = np.sort(first_row + max(height + tallest / 2 - first_row, 0) * rng.random(count) ** 1.5)
    for foot, (across, stature, kind, shade) in zip(feet, rng.random((count, 4)), strict=True):
        x, tall = across * width, tallest * (0.55 + 0.6 * stature)
        tone = int(90 + 80 * shade)
        if kind < conifers:
            for share, light in ((0.22, -25), (0.12, 15)):
                left, right = x - 0.22 * tall, x + (2 * share - 0.22) * tall
                pen.polygon([(x, foot - tall), (left, foot), (right, foot)], tone + light)
            continue
        pen.line([(x, foot), (x, foot - tall / 2)], tone + 50, max(1, int(tall / 25)))
        for step, (dx, dy) in enumerate(rng.uniform(-0.24, 0.24, (5, 2)).tolist()):
            centre = (x + dx * tall, foot - tall * (0.55 + dy))
            pen.circle(centre, tall * (0.27 - 0.035 * step), int(tone - 20 + 8 * step + 90 * dy))
    fray = tallest / 22
    rows = np.arange(height, dtype=np.int32)[:, None] + (fray * leaves).astype(np.int32)
    columns = np.arange(width, dtype=np.int32) + (fray * leaves[::-1, ::-1]).astype(np.int32)
    tones = np.asarray(stencil).take(rows * width + columns, mode="clip")
    foliage = (tones.astype(np.float32) - 128) * rng.uniform(0.001, 0.002) + warmth
    np.copyto(heat, foliage + rng.uniform(0.02, 0.05) * leaves, where=tones > 0)
