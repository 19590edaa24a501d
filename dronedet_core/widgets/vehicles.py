"""Real vehicles from the HIT-UAV sample, for the lessons that follow GM-DETR's Figures 12-13."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import ceil

import numpy as np
from PIL import Image

from dronedet_core.analysis.attention import encoder_attention
from dronedet_core.data.dataset import Frame
from dronedet_core.data.download import OPEN_SETS, stored_sample
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.trace import CellMap
from dronedet_core.plots.bar import ColourBar
from dronedet_core.widgets.close_ups import LABELLED, Captioned, close_up, sheet
from dronedet_core.widgets.listings import say
from dronedet_core.widgets.token_filter import filtered

_SET, _VEHICLES = OPEN_SETS["hit-uav"], ("car", "othervehicle")
_EDGE = 4  # pixels; a box that comes closer to the frame's edge is probably cut off
_HEAT, _COLUMNS = ColourBar("share of the peak"), 5


def vehicle_frames() -> list[Frame]:
    """Frames with only their whole vehicles labelled, largest first.

    It says whose they are, or else how to get them, and never uses the network.
    """
    if not (folder := stored_sample(_SET.name)):
        say(
            "This section needs a sample of real frames, a megabyte or two. Run "
            f"`dronedet download {_SET.name} --sample` in a terminal, then this cell again."
        )
        return []
    say(f"Frames: {_SET.title}. {_SET.credit}. {_SET.terms} Here they are cropped and drawn on.")
    sample, frames = open_dataset(folder), []
    for frame in sample.frames:
        objects = frame.objects
        rows = [sample.classes[label].key in _VEHICLES for label in objects.labels]
        margins = np.c_[objects.boxes[:, :2], (frame.width, frame.height) - objects.boxes[:, 2:]]
        if len(whole := objects[np.array(rows, bool) & (margins.min(1) > _EDGE)]):
            frames.append(replace(frame, objects=whole))
    return sorted(frames, key=lambda frame: -frame.objects.areas.max())


def draw_vehicle_maps(detectors: Sequence[Detector], frames: Sequence[Frame]) -> Image.Image:
    """Encoder attention (Figure 12), then salience (Figure 13), on each frame's largest vehicle."""
    kinds = ("Encoder attention", "Salience")
    rows: dict[str, list[Captioned]] = {f"{k}: {d.name}": [] for k in kinds for d in detectors}
    for detector, frame in product(detectors, frames[:_COLUMNS]):
        trace, box = detector.trace(frame.read()), frame.objects.boxes[frame.objects.areas.argmax()]
        # With several levels, each is taught one range of sizes, so the surest one speaks.
        salience = max(filtered(trace).salience, key=lambda level: _peak(level, box))
        for kind, cells in zip(kinds, (encoder_attention(trace), salience), strict=True):
            painter = close_up(trace.pixels, box, _COLUMNS)
            peak = _peak(cells, np.array(painter.layout.region))
            painter.heat(cells, replace(_HEAT, high=peak))
            painter.boxes({LABELLED: box[None]})
            words = f"{cells.name}, peak {peak:.2f}" if cells is salience else ""
            rows[f"{kind}: {detector.name}"].append((painter, words))
    return sheet(rows, "HIT-UAV (Suo et al., CC BY 4.0)", marks=[LABELLED], scale=_HEAT)


def _peak(cells: CellMap, box: np.ndarray) -> float:
    left, top, right, bottom = (box / (cells.cell_size * 2)).clip(0)
    return float(cells.values[int(top) : ceil(bottom), int(left) : ceil(right)].max(initial=0))
