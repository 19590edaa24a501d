"""Make a picture look as another camera would have taken it."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from dronedet_core.data.simulator.textures import Plane, blur, log_uniform, resize, white_noise

Scene = tuple[np.ndarray, np.ndarray]  # grey pixels, and (N, 4) xyxy boxes

PATCH = 320  # pixels; the side of a scene that is cut from a real frame


def cut_patch(rng: Generator, pixels: np.ndarray, width: float, slant: float) -> Plane:
    """`width` pixels made into a patch, flattened by `slant` as if seen from low down."""
    scenery: np.ndarray = pixels.astype(np.float32) / 255
    if rng.random() < 0.25:  # shadows and cold windows then serve as hot spots too
        scenery = 1 - scenery
    scenery = np.rot90(scenery, rng.choice([0, 0, 1, 2]))
    patch = _around_a_hot_spot(rng, scenery, np.array([width * slant, width], int))
    return resize(np.ascontiguousarray(patch), (PATCH, PATCH))


def through_another_lens(rng: Generator, scene: Scene) -> Scene:
    """Enlarged and re-toned: a drone's arms fade and leave its motors, or it all burns out."""
    pixels, boxes = scene
    plane = pixels.astype(np.float32) / 255
    corners = boxes.astype(int).clip(0)
    insides = [plane[top : bottom + 1, left : right + 1] for left, top, right, bottom in corners]
    # The curve bends between the dimmest drone's foot and peak, so that no drone vanishes.
    foot, peak = np.percentile(min(insides, key=np.max), [10, 100]).tolist()
    rise = (plane - foot) / max(peak - foot, 0.05)
    rise += rise.clip(0, 1) ** log_uniform(rng, 0.9, 5) - rise.clip(0, 1)
    plane = foot * rng.uniform(0.3, 1) + rise * (peak - foot) * log_uniform(rng, 0.8, 3)
    zoom = log_uniform(rng, 1, 2.2) * np.array([rng.uniform(0.7, 1.15), 1])
    shape = np.round(pixels.shape * zoom).astype(int)
    heat = resize(plane, tuple(shape))
    if rng.random() < 0.3:
        heat = blur(heat, rng.uniform(0.7, 1.6))
    heat += white_noise(rng, heat.shape) * log_uniform(rng, 0.002, 0.012)
    stretch = np.tile((shape / pixels.shape)[::-1], 2)
    return (heat.clip(0, 1) * 255).round().astype(np.uint8), boxes * stretch


def _around_a_hot_spot(rng: Generator, scenery: Plane, shape: np.ndarray) -> Plane:
    """Hard negatives: a patch around a small spot that outshines its surroundings."""
    coarse = scenery[::2, ::2]
    rise = coarse - ndimage.uniform_filter(coarse, int(rng.choice([5, 9, 17])))
    odds = np.maximum(rise, 1e-3).astype(float).ravel() ** 4
    spot = 2 * np.array(np.unravel_index(rng.choice(odds.size, p=odds / odds.sum()), rise.shape))
    scenery = np.pad(scenery, [(0, n) for n in (shape - scenery.shape).clip(0)], "reflect")
    top, left = (spot - rng.uniform(0.3, 0.7, 2) * shape).clip(0, scenery.shape - shape).astype(int)
    return scenery[top : top + shape[0], left : left + shape[1]]
