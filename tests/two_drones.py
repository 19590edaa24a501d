"""Two far-apart drones, for testing that a map tells them apart."""

import numpy as np
import torch

from dronedet_core import Detector
from dronedet_core.models.presets import PRESETS

NANO_WEIGHTS = [f"{name}-sky" for name in PRESETS if name.endswith("nano")]
CENTRES = np.array([[70, 52], [315, 235]])


def two_drones(width=384, height=288, centres=CENTRES):
    pixels = np.random.default_rng(0).normal(60, 3, (height, width))
    for x, y in centres:
        pixels[y - 2 : y + 2, x - 7 : x + 7] = pixels[y - 4 : y + 4, x - 3 : x + 3] = 220
    return pixels.astype(np.uint8)


def queries_of(trace):
    """The query behind each drone's detection."""
    found = trace.detections
    assert len(found) == 2
    return found.queries[np.argsort(found.boxes[:, 0])]


def peak(heat):
    row, column = np.unravel_index(heat.values.argmax(), heat.values.shape)
    return (np.array([column, row]) + 0.5) * heat.cell_size


def near(heat, centre, radius=16):
    rows, columns = np.indices(heat.values.shape)
    centres = (np.stack([columns, rows], -1) + 0.5) * heat.cell_size
    return heat.values[np.abs(centres - centre).max(-1) < radius]


def small_detector(preset):
    """With random weights, and a small input."""
    torch.manual_seed(0)
    detector = Detector.create(preset, ["drone", "bird"], "cpu")
    if detector.header.preprocessing.size:
        detector.header = detector.header.changed({"preprocessing.size": 96})
    return detector
