"""A model's feature maps around one small object: what the lessons on convolutions look at."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from PIL import Image
from torch import Tensor, nn

from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.dataset import Frame
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.readout import level_name
from dronedet_core.inference.tiling import plan_tiles
from dronedet_core.inference.trace import CellMap
from dronedet_core.plots.charts import chart

MARGIN = 72  # pixels between a chosen object and the frame's edge, if any object has that many


class Call(NamedTuple):
    inputs: tuple[Tensor, ...]
    output: Tensor


def first_call(module: nn.Module, run: Callable[[], object]) -> Call:
    """What `module` takes and gives during `run`. Copies, since later layers work in place."""
    calls = []

    def keep(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.append(Call(tuple(each.clone() for each in inputs), output.clone()))

    with torch.no_grad(), module.register_forward_hook(keep):
        run()
    return calls[0]


class Probe:
    """One forward pass over a frame's smallest object. A large frame is cut to that one's tile."""

    def __init__(self, detector: Detector, frame: Frame, simulated: bool) -> None:
        pixels, preprocessing = frame.read(), detector.header.preprocessing
        size, middles = (pixels.shape[1], pixels.shape[0]), centres(frame.objects.boxes)
        at_edge = np.minimum(middles, size - middles).min(1) < MARGIN
        chosen = np.lexsort((frame.objects.areas, at_edge))[0]
        tile = next(t for t in plan_tiles(size, preprocessing).grid if t.owns(middles[chosen]))
        left, top, right, bottom = tile.region
        self.detector, self.simulated, self.factors = detector, simulated, tile.factors
        self.pixels, self.images = pixels[top:bottom, left:right], tile.input(pixels, preprocessing)
        self.box = frame.objects.boxes[chosen] - np.tile(tile.origin, 2)
        self._calls: dict[str, Call] = {}

    def __getitem__(self, name: str) -> Call:
        """What went into and came out of the backbone's, neck's or encoder's module `name`."""
        if name not in self._calls:
            model = self.detector.model
            with self.detector.lock:
                call = first_call(model.get_submodule(name), lambda: model.encode(self.images))
            self._calls[name] = call
        return self._calls[name]

    def stride(self, features: Tensor) -> int:
        return self.images.shape[-1] // features.shape[-1]

    def cell_size(self, features: Tensor) -> np.ndarray:
        """A cell's width and height in the frame's pixels."""
        return self.factors * self.stride(features)

    def cell(self, features: Tensor, down: int = 0, across: int = 0) -> tuple[int, int]:
        """The row and column under the object's centre, or so many cells on, within the map."""
        column, row = centres(self.box) // self.cell_size(features) + (across, down)
        height, width = features.shape[-2:]
        return int(np.clip(row, 0, height - 1)), int(np.clip(column, 0, width - 1))

    def cells(self, name: str, values: Tensor) -> CellMap:  # (H, W)
        width, height = self.cell_size(values).tolist()
        return CellMap(name, values.detach().numpy(), (width, height))

    def standing_out(self, name: str, features: Tensor) -> CellMap:
        """(1, C, H, W) as one map: each cell's distance from the median cell, in typical ones."""
        distance = (features[0] - features[0].flatten(1).median(1).values[:, None, None]).norm(
            dim=0
        )
        return self.cells(name, distance / distance.median().clamp(min=1e-6))

    def stages(self) -> list[CellMap]:
        maps = (self[f"backbone.stages.{stage}"].output for stage in range(4))
        return [self.standing_out(level_name(self.stride(each)), each) for each in maps]

    def frame_on(self, axes: Axes, reach: float) -> None:
        grey = CellMap("The frame", self.pixels.mean(2), (1, 1))
        self.map_on(axes, grey, reach, cmap="gray")

    def map_on(self, axes: Axes, cells: CellMap, reach: float, **style: object) -> np.ndarray:
        """Draws `reach` pixels around the object, and returns the values that are in view."""
        middle, size = centres(self.box), np.array(cells.cell_size)
        low = ((middle - reach) // size).astype(int).clip(0)
        high = np.ceil((middle + reach) / size).astype(int).clip(max=cells.values.shape[::-1])
        seen = cells.values[low[1] : high[1], low[0] : high[0]]
        (left, top), (right, bottom) = low * size, high * size
        axes.imshow(seen, extent=(left, right, bottom, top), interpolation="nearest", **style)  # type: ignore[arg-type]
        outline(axes, self.box + np.array([-1, -1, 1, 1]) * reach / 40, "white")
        x, y = middle
        axes.set(xlim=(x - reach, x + reach), ylim=(y + reach, y - reach), xticks=[], yticks=[])
        axes.set_title(cells.name, fontsize=9)
        axes.set_frame_on(False)
        return seen


def outline(axes: Axes, xyxy: np.ndarray, colour: str) -> None:
    left, top, right, bottom = xyxy
    axes.add_patch(
        Rectangle((left, top), right - left, bottom - top, fill=False, color=colour, lw=0.8)
    )


def draw_maps(
    probe: Probe, maps: Sequence[CellMap], title: str, reach: float = 40, shares: bool = False
) -> Image.Image:
    """The object, then `maps` of the same place. Each has its own scale, or 0 to 1 if `shares`."""
    reach = max(reach, *(probe.box[2:] - probe.box[:2]))
    with chart(600, 44 + 560 // (len(maps) + 1)) as drawn:
        first, *others = drawn.figure.subplots(1, len(maps) + 1)
        drawn.figure.subplots_adjust(0.01, 0.11, 0.99, 0.87, wspace=0.05)
        probe.frame_on(first, reach)
        first.set_xlabel(f"{2 * reach:.0f} px across")
        for axes, cells in zip(others, maps, strict=True):
            seen = probe.map_on(axes, cells, reach, **({"vmin": 0, "vmax": 1} if shares else {}))
            axes.set_xlabel(f"{seen.min():.2f} to {seen.max():.2f}")
        return drawn.finish(title, probe.simulated)
