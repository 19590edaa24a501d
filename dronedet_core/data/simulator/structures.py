"""Buildings, masts, lamps, wires and boats: the hot clutter that is not a drone.

Every hot spot belongs to something (a wall, a pole, a hull), which is how it differs from a drone.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from dronedet_core.data.simulator.textures import Plane, fractal_noise, log_uniform, ramp, resize


def paint_skyline(rng: Generator, heat: Plane) -> int:
    """Rows of buildings, in place. Returns a row near the roofs."""
    height, width = heat.shape
    roofs = rng.uniform(0.35, 0.8) * height
    storey, warmth = log_uniform(rng, 4, 20), rng.uniform(0.42, 0.62)
    walls = np.zeros_like(heat)
    for nearness in (0.0, 0.5, 1.0):
        floor = storey * (0.55 + 0.7 * nearness)
        left = -rng.uniform(0, 8) * floor
        while left < width:
            wide = floor * rng.uniform(6, 18)
            top = roofs + (height - roofs) * 0.5 * nearness + floor * rng.uniform(-12, 8)
            wall = warmth - 0.1 * (1 - nearness) + rng.normal(0, 0.05)
            columns = slice(max(int(left), 0), max(int(left + wide), 0))
            _build(rng, walls[:, columns], int(max(top, 0.1 * height)), floor, wall, nearness)
            left += wide * rng.uniform(0.8, 1.5 + 1.5 * nearness)
    stains = fractal_noise(rng, (height // 4, width // 4), 14, 1.3, 0.7)
    np.copyto(heat, walls + 0.02 * resize(stains, heat.shape), where=walls > 0)
    return int(roofs)


def _build(
    rng: Generator, plot: Plane, top: int, storey: float, wall: float, nearness: float
) -> None:
    """One building that fills the width of `plot` from row `top` down."""
    height, width = plot[top:].shape
    if height < 4 or width < 4:
        return
    floors = ramp(height, 0, height / storey)
    bays = ramp(width, 0, width / (storey * rng.uniform(0.7, 1.6)))
    corner = int(width * rng.uniform(0.55, 1))
    bays[corner:] *= 1.8  # the side wall is foreshortened
    rooms = rng.normal(rng.choice([-0.12, -0.07, 0.08]), 0.025, (height + 1, int(bays[-1]) + 1))
    rooms = rooms[: int(floors[-1]) + 1].astype(np.float32)
    rooms[rng.random(rooms.shape) < rng.uniform(0, 0.07)] = rng.uniform(0.15, 0.4)
    rooms[:, rng.random(rooms.shape[1]) < 0.2] = 0
    pane_rows = np.clip((0.27 - abs(floors % 1 - 0.6)) * storey + 0.5, 0, 1)
    pane_columns = np.clip((rng.uniform(0.2, 0.5) - abs(bays % 1 - 0.5)) * storey + 0.5, 0, 1)
    face = (rooms[:, bays.astype(int)] * pane_columns)[floors.astype(int)] * pane_rows[:, None]
    piers = rng.normal(0, 0.03, 2 * rooms.shape[1]).astype(np.float32)[(2 * bays).astype(int)]
    face += piers + (rng.uniform(0, 0.05) * (floors % 1 < 0.2)).astype(np.float32)[:, None]
    face[:, corner:] += rng.choice([-0.13, -0.08, 0.08])
    face[: max(1, int(storey / 3))] += rng.uniform(0, 0.22)
    fading = ramp(height, 0, rng.uniform(-0.1, 0.04))[:, None]
    plot[top:] = np.maximum(wall + fading + face * (0.45 + 0.65 * nearness), 0.05)
    for across, wide, tall, glow in rng.random((rng.integers(1, 6), 4)):  # tanks and aerials
        left, aerial = int(across * width), wide < 0.3
        rise = int(storey * (1 + 3 * tall if aerial else 0.3 + tall))
        right = left + 1 + (0 if aerial else int(3 * storey * wide**2))
        plot[max(top - rise, 0) : top, left:right] = wall - 0.05 + 0.3 * glow**2


def paint_fixtures(rng: Generator, heat: Plane, horizon: int, afloat: bool = False) -> None:
    """Masts, cranes, wires and either lamps or boats, standing below row `horizon`, in place."""
    height, width = heat.shape
    image = Image.fromarray(heat)
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(0, 4)):
        foot = horizon + 1 if afloat else height
        top = horizon - rng.uniform(10, 50 if afloat else 130)
        _draw_mast(rng, pen, rng.uniform(0, width), foot, top)
    for _ in range(rng.integers(0, 3 if afloat else 9)):
        x, depth = rng.uniform(0, width), rng.random() ** (3 if afloat else 1)
        draw = _draw_boat if afloat else _draw_lamp
        draw(rng, pen, x, horizon + depth * (height - horizon), 1 + 2 * depth)
    if rng.random() < 0.2:
        across = np.linspace(0, 1, 40)
        start, stop = rng.uniform(0.3, 0.9, 2) * height
        rows = start + (stop - start) * across + rng.uniform(40, 200) * across * (1 - across)
        gap, tone = rng.uniform(4, 18), rng.uniform(0.4, 0.6)
        for wire in range(rng.integers(2, 5)):
            pen.line(np.stack([across * width, rows + wire * gap], 1).ravel().tolist(), tone)
    heat[:] = np.asarray(image)


def _draw_mast(rng: Generator, pen: ImageDraw.ImageDraw, x: float, foot: float, top: float) -> None:
    tone, tall = rng.uniform(0.5, 0.78), foot - top
    spread = tall * rng.uniform(0.005, 0.05)
    for side in (-1, 1):
        pen.line([(x + side * spread, foot), (x + side, top)], tone)
    braces = np.linspace(0, 1, int(tall / (spread + 3)) + 2)
    pen.line([(x + (-1) ** i * spread * b, top + tall * b) for i, b in enumerate(braces)], tone)
    if rng.random() < 0.3:  # a crane's jib and stays
        jib = rng.choice([-1, 1]) * rng.uniform(0.2, 0.45) * tall
        ends = [(x - jib / 4, top + 8), (x + jib, top + 8)]
        pen.line(ends, tone, 2)
        pen.line([ends[0], (x, top), ends[1]], tone)
        return
    for drop in rng.uniform(0.02, 0.25, rng.integers(0, 4)) * tall:
        reach = rng.uniform(3, 5 + 0.06 * tall)
        pen.line([(x - reach, top + drop), (x + reach, top + drop)], tone, 2)
    if rng.random() < 0.5:
        pen.circle((x, top), rng.uniform(1, 3), rng.uniform(0.7, 1.1))


def _draw_lamp(rng: Generator, pen: ImageDraw.ImageDraw, x: float, y: float, zoom: float) -> None:
    arm = rng.choice([-4, 0, 4]) * zoom
    pen.line([(x, y + 35 * zoom), (x, y + zoom), (x + arm, y)], rng.uniform(0.68, 0.8), round(zoom))
    head = [x + arm - 1.6 * zoom, y - zoom, x + arm + 1.6 * zoom, y + zoom]
    pen.ellipse(head, rng.uniform(0.8, 1.2))


def _draw_boat(rng: Generator, pen: ImageDraw.ImageDraw, x: float, y: float, zoom: float) -> None:
    half, tone = rng.uniform(10, 22) * zoom, rng.uniform(0.36, 0.55)
    deck, bow = y - 0.14 * half, rng.choice([-1, 1]) * half
    pen.line([(x - 2.5 * bow, y + 1), (x, y)], tone - 0.08)  # the wake
    pen.polygon([(x - bow, deck), (x + bow, deck - 2), (x + 0.8 * bow, y), (x - bow, y)], tone)
    for along, wide, tall, glow in rng.random((9, 4)):  # cabins, cargo and spars
        left, rise = x + (1.3 * along - 0.8) * half, (0.05 + 0.4 * tall * (1 - wide)) * half
        pen.rectangle([left, deck - rise, left + 0.35 * half * wide**2, deck], tone + 0.4 * glow**3)
