"""How a DETR reads an image: plain attention, sampling points, and which tokens become queries."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from dronedet_core.analysis.comparison import Comparison
from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.dataset import Frame
from dronedet_core.inference.trace import CellMap
from dronedet_core.plots.bar import ColourBar
from dronedet_core.plots.lens import coloured
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.overlay import Canvas
from dronedet_core.plots.painter import CONFIDENCE, Look, Painter
from dronedet_core.plots.sampling_points import draw_sampling, magnified
from dronedet_core.widgets.close_ups import around, in_a_row, page_sized, panel_side
from dronedet_core.widgets.tour import dot_queries, following

PATCH = 11  # pixels along a side
_FAINT = 12  # grey levels; a flatter patch is not stretched into a pattern
ASKER = Mark("query", "#E69F00")
_WEIGHT = ColourBar("relative weight")

Attention = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def draw_patch_attention(
    attention: Attention, frame: Frame, simulated: bool, on_object: bool, sharpness: float
) -> Image.Image:
    """Untrained attention, in which the patch around each pixel is its query, key and value."""
    objects = frame.objects
    box = objects.boxes[np.abs(objects.areas**0.5 - PATCH / 2).argmin()]
    left, top, right, bottom = around(whole := frame.read(), box, 3, margin=45).region
    pixels = whole[top:bottom, left:right]
    grey = torch.tensor(pixels).float().mean(2)
    patches = F.unfold(F.pad(grey[None], [PATCH // 2] * 4, "reflect"), PATCH).T
    tokens = F.layer_norm(patches, [PATCH**2], eps=_FAINT**2)  # shape counts, not brightness

    places = np.indices(grey.shape)[::-1].reshape(2, -1).T + 0.5
    gaps = np.hypot(*(places[:, None] + (left, top) - centres(objects.boxes)).T).min(0)
    away = np.hypot(*(places + np.array([left, top]) - centres(box)).T)
    asker = int(away.argmin() if on_object else np.where(away < 38, gaps, 0).argmax())
    answer, weights = attention(sharpness * tokens[asker, None], tokens, tokens)

    layout = around(pixels, np.array([0, 0, *grey.shape[::-1]]), 3)
    plain, heat = Canvas(pixels, layout=layout), Painter(pixels, layout=layout)
    plain.boxes({ASKER: np.append(places[asker] - PATCH / 2, places[asker] + PATCH / 2)[None]})
    heat.heat(CellMap("", (weights / weights.max()).view_as(grey).numpy(), (1, 1)), _WEIGHT, 1)
    levels = (96 + 40 * answer.view(PATCH, PATCH, 1)).clamp(0, 255).byte().numpy()
    panels = {
        f"One query, and {len(tokens):,} keys": plain.picture,
        f"Weights; the largest is {weights.max():.2g}": heat.picture,
        "The weighted mean of the values": coloured(levels, (panel_side(3),) * 2),
    }
    return in_a_row(panels, "Attention among patches", simulated, [ASKER], _WEIGHT)


def draw_points(look: Look, detection: int, layer: int, head: int | None) -> Image.Image:
    (close,) = magnified([following(look, detection)])
    return page_sized(draw_sampling(close, layer, head), 700)


def draw_choices(comparison: Comparison, names: list[str]) -> Image.Image:
    """Where each side's queries start, around the first side's best detection."""
    looks = [Look(comparison.subject, side) for side in comparison.sides]
    pixels, best = comparison.subject.pixels, following(looks[0], 1)
    layout = around(pixels, best.trace.layers[-1].result.boxes[best.query], len(looks), margin=45)
    panels = {}
    for name, look in zip(names, looks, strict=True):
        painter, found = Painter(pixels, layout=layout), look.side.found
        painter.scored_boxes(found.boxes, found.scores)
        dot_queries(painter, look.trace)
        panels[f"{name}: {len(found)} detections in the frame"] = painter.picture
    simulated = comparison.subject.dataset.simulated
    return in_a_row(panels, "Queries (dots) and detections", simulated, scale=CONFIDENCE)
