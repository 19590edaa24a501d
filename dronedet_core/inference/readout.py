"""Read a model's outputs into a `Trace`. Models know nothing of this."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from dronedet_core.boxes import to_xyxy
from dronedet_core.data.dataset import Category
from dronedet_core.inference.trace import CellMap, DecoderStage, FilteredTokens, Stage, Trace
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.memory import MASA
from dronedet_core.models.outputs import Filtering, Outputs, Predictions
from dronedet_core.models.pyramid import Grid


@dataclass
class Recorded:
    """What is in no output, caught by hooks as the model runs on one image."""

    gates: list[tuple[str, Tensor]] = field(default_factory=list)  # path, (H, W) mean gate
    memory_attention: list[np.ndarray] = field(default_factory=list)  # (Q, S) for each layer


@contextmanager
def recording(model: nn.Module) -> Iterator[Recorded]:
    recorded = Recorded()

    def keep_gate(path: str, _: nn.Module, __: object, gate: Tensor) -> None:
        recorded.gates.append((path, gate[0].mean(0)))

    def keep_attention(_: nn.Module, __: object, weights: Tensor) -> None:  # (B, M, Q, Q + S)
        recorded.memory_attention.append(weights[0, :, :, weights.shape[2] :].mean(0).cpu().numpy())

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, EDFFAM):
                path = name.split(".")[-2].replace("_", "-")
                hooks.enter_context(module.gate.register_forward_hook(partial(keep_gate, path)))
            elif isinstance(module, MASA):
                hooks.enter_context(module.softmax.register_forward_hook(keep_attention))
        yield recorded


@dataclass(frozen=True)
class Readout:
    """Turns the outputs for one image into arrays in the original's pixels."""

    factors: Tensor  # (2,) original pixels for each input pixel
    image_size: tuple[int, int]
    classes: tuple[Category, ...]

    def stage(self, predictions: Predictions) -> Stage:
        probabilities = predictions.logits[0].sigmoid().cpu().numpy()
        return Stage(
            self._boxes(predictions.boxes[0]), probabilities, self.image_size, self.classes
        )

    def trace(self, outputs: Outputs, recorded: Recorded, threshold: float) -> Trace:
        grid, selection, filtering = (
            outputs.encoded.grid,
            outputs.selection,
            outputs.encoded.filtering,
        )
        stride_of = {(level.height, level.width): level.stride for level in grid.levels}
        layers = [
            DecoderStage(
                self.stage(layer.predictions),
                self._points(layer.samples.points[0]),
                layer.samples.weights[0].cpu().numpy(),
                memory_attention,
            )
            for layer, memory_attention in zip_longest(outputs.layers, recorded.memory_attention)
        ]
        query_points, query_levels = self._places(selection.chosen[0], grid)
        return Trace(
            detections=layers[-1].result.detections(threshold),
            token_scores=self._probability_maps(selection.token_logits.amax(-1), grid),
            query_points=query_points,
            query_levels=query_levels,
            proposals=self.stage(selection.proposals),
            layers=layers,
            gates=[
                self._cell_map(gate, stride_of[gate.shape[0], gate.shape[1]], f" {path}")
                for path, gate in recorded.gates
            ],
            filtered=self._filtered(filtering, grid) if filtering else None,
            memory_slots=self._slot_names(layers[0].memory_attention),
        )

    def _filtered(self, filtering: Filtering, grid: Grid) -> FilteredTokens:
        kept, geometry = filtering.kept[0][0], filtering.geometry
        boxes = foci = None
        if geometry:
            place, cell = grid.cells[kept].split(2, -1)
            centre, size = place + geometry.offset[0, kept] * cell, geometry.size[0, kept] * cell
            boxes = self._boxes(torch.cat([centre, size], -1))
            if geometry.shift is not None:
                foci = self._points(centre + geometry.shift[0, kept] * size)
        return FilteredTokens(
            self._probability_maps(filtering.salience, grid),
            *self._places(kept, grid),
            layer_counts=[layer.shape[1] for layer in filtering.kept],
            boxes=boxes,
            foci=foci,
            centre=None if filtering.centre is None else filtering.centre[0, kept].cpu().numpy(),
        )

    def _slot_names(self, attention: np.ndarray | None) -> list[str]:
        if attention is None:
            return []
        if attention.shape[1] == 1:
            return ["mixed"]
        return [*(category.name for category in self.classes), "background"]

    def _points(self, xy: Tensor) -> np.ndarray:
        return (xy.cpu() * self.factors).numpy()

    def _boxes(self, cxcywh: Tensor) -> np.ndarray:
        return self._points(to_xyxy(cxcywh).unflatten(-1, (2, 2))).reshape(-1, 4)

    def _places(self, tokens: Tensor, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the level of each token."""
        levels = torch.bucketize(tokens, grid.table[3].contiguous(), right=True) - 1
        return self._points(grid.cells[tokens, :2]), levels.cpu().numpy()

    def _probability_maps(self, logits: Tensor, grid: Grid) -> list[CellMap]:
        maps = grid.to_maps(logits[..., None].sigmoid())
        return [
            self._cell_map(m[0, 0], level.stride)
            for m, level in zip(maps, grid.levels, strict=True)
        ]

    def _cell_map(self, values: Tensor, stride: int, suffix: str = "") -> CellMap:
        width, height = (self.factors * stride).tolist()
        return CellMap(f"P{stride.bit_length() - 1}{suffix}", values.cpu().numpy(), (width, height))
