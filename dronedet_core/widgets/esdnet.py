"""The ESDNet lesson: a tiny spot slides across the grid, and each way of halving a map responds."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from dronedet_core.inference.detector import Detector
from dronedet_core.models.build import build_model
from dronedet_core.models.presets import named_config
from dronedet_core.plots.charts import chart
from dronedet_core.plots.sampling_points import HEAD_COLOURS as COLOURS
from dronedet_core.widgets.feature_probe import first_call

SIDE, START = 64, 24.5  # of the test image, and where in it the spot sets out
STEP, TRAVEL = 0.5, 16  # pixels
POSITIONS = torch.arange(0, TRAVEL + STEP, STEP)
SKY, CONTRAST = 0.3, 0.4
_VIEW = (16, 48)  # whole cells at every stride up to 16
_LINES = ("-", "--", ":")

# From a spot's width to the strength of the response at each position, (positions, H, W).
Response = Callable[[float], Tensor]


def spots(width: float) -> Tensor:
    """(positions, 1, SIDE, SIDE): a Gaussian of height 1, `width` pixels wide at half of that."""
    pixel = torch.arange(SIDE) + 0.5
    squared = (pixel - START - POSITIONS[:, None, None]) ** 2 + (pixel[:, None] - 32.5) ** 2
    return (0.5 ** (4 * squared / width**2))[:, None]


def halved(halve: Callable[[Tensor], Tensor], times: int) -> Response:
    """What is left of the spot itself."""

    def response(width: float) -> Tensor:
        maps = spots(width)
        for _ in range(times):
            maps = halve(maps)
        return maps[:, 0]

    return response


def trained(detector: Detector, name: str) -> Response:
    """How far the spot moves each cell of the backbone's module `name`, from an empty sky."""

    @lru_cache(maxsize=16)
    def response(width: float) -> Tensor:
        greys = SKY + CONTRAST * F.pad(spots(width), (0, 0, 0, 0, 0, 0, 1, 0))
        images = torch.stack([detector.header.preprocessing.normalise(grey) for grey in greys])
        model = detector.model
        with detector.lock:
            maps = first_call(model.get_submodule(name), partial(model.backbone, images)).output
        return (maps[1:] - maps[:1]).norm(dim=1)

    return response


def draw_slide(
    responses: Mapping[str, Response], position: float, width: float, relative: bool = True
) -> Image.Image:
    """Each response with the spot at `position`, over its strongest cell at every position.

    Learned features have no common unit, so `relative` scales each response to its own best.
    """
    place, (low, high) = round(position / STEP), _VIEW
    style: dict = {"extent": (0, SIDE, SIDE, 0), "vmin": 0, "vmax": 1, "interpolation": "nearest"}
    with chart(600, 330) as drawn:
        grid = drawn.figure.add_gridspec(2, len(responses) + 1, left=0.1, right=0.98)
        grid.update(top=0.93, bottom=0.13, wspace=0.06, hspace=0.1)
        panels = [drawn.figure.add_subplot(grid[0, n]) for n in range(len(responses) + 1)]
        curves = drawn.figure.add_subplot(grid[1, :])
        panels[0].imshow(spots(width)[place, 0], cmap="gray", **style)
        for number, (name, response) in enumerate(responses.items()):
            maps = response(width)
            maps = maps / maps.max() if relative else maps
            panels[number + 1].imshow(maps[place], **style)
            strongest, line = 100 * maps.amax((1, 2)), _LINES[number % len(_LINES)]
            curves.plot(POSITIONS, strongest, line, color=COLOURS[number], label=name)
        for axes, name in zip(panels, ["The spot", *responses], strict=True):
            axes.set(xlim=(low, high), ylim=(high, low))
            axes.set_title(name, fontsize=9)
            axes.set_axis_off()
        curves.axvline(position, ymax=0.77, color="white", linewidth=0.8)
        curves.set(xlim=(0, TRAVEL), ylim=(0, 135), yticks=(0, 50, 100))
        curves.set_xlabel("How far the spot has moved, in pixels")
        curves.set_ylabel("% of its best" if relative else "% of its height")
        curves.legend(loc="upper center", ncols=len(responses), borderaxespad=0)
        curves.grid(axis="y")
        return drawn.finish(f"The strongest cell, as a spot of {width:g} px slides right", True)


def stage_costs(model: str, side: int = 640) -> np.ndarray:
    """(5, 2): millions of parameters and GFLOPs, for the stem and for each stage of a backbone."""
    costs = []
    with torch.device("meta"):
        backbone = build_model(named_config(model), 1).backbone.eval().requires_grad_(False)
        features = torch.empty(1, 3, side, side)
        for part in (backbone.stem, *backbone.stages):
            with FlopCounterMode(display=False) as counter:
                features = part(features)
            costs.append((sum(p.numel() for p in part.parameters()), counter.get_total_flops()))
    return np.array(costs) / (1e6, 1e9)


def draw_stage_costs(models: Mapping[str, str]) -> Image.Image:
    """`models` gives the preset of each backbone, by the name to show."""
    thickness = 0.8 / len(models)
    with chart(600, 220) as drawn:
        drawn.figure.set_layout_engine("constrained")
        panels = drawn.figure.subplots(1, 2)
        for number, (name, model) in enumerate(models.items()):
            places = np.arange(5) - 0.4 + (number + 0.5) * thickness
            for axes, costs in zip(panels, stage_costs(model).T, strict=True):
                label = f"{name}: {costs.sum():.1f} in all"
                axes.bar(places, costs, thickness, color=COLOURS[number], label=label)
        for axes, unit in zip(panels, ("Millions of parameters", "GFLOPs"), strict=True):
            axes.set_xticks(range(5), ["Stem", "P2", "P3", "P4", "P5"])
            axes.set_ylabel(unit)
            axes.margins(y=0.35)
            axes.legend(loc="upper left")
        return drawn.finish("Where each backbone spends, on 640 × 640 pixels")
