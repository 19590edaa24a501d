"""Read a model's outputs for one tile into a `Trace`. Models know nothing of this."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from dronedet_core.boxes import to_xyxy
from dronedet_core.data.dataset import Category
from dronedet_core.data.images import Pixels
from dronedet_core.inference.recording import Recorded
from dronedet_core.inference.tiling import Tile, Tiling
from dronedet_core.inference.trace import (
    CellMap,
    DecoderStage,
    DenseAttention,
    FilteredTokens,
    Stage,
    TokenSamples,
    Trace,
)
from dronedet_core.models.deformable_attention import Samples
from dronedet_core.models.outputs import Filtering, Outputs, Predictions
from dronedet_core.models.pyramid import Grid

MOST_ENCODER_POINTS = 5_000_000  # in one trace, at 6 bytes each


@dataclass(frozen=True)
class Readout:
    """Turns the outputs for one tile into arrays in the original's pixels."""

    tiling: Tiling
    index: int  # of the tile
    classes: tuple[Category, ...]

    @property
    def tile(self) -> Tile:
        return self.tiling.tiles[self.index]

    def stage(self, predictions: Predictions) -> Stage:
        boxes, probabilities = predictions.boxes[0], predictions.logits[0].sigmoid().cpu().numpy()
        return Stage(self._boxes(boxes), probabilities, self.tiling.image_size, self.classes)

    def trace(
        self, outputs: Outputs, recorded: Recorded, pixels: Pixels, threshold: float
    ) -> Trace:
        """Its maps start at the tile's corner, until they are stitched."""
        selection, encoded = outputs.selection, outputs.encoded
        grid, filtering = encoded.grid, encoded.filtering
        stride_of = {(level.height, level.width): level.stride for level in grid.levels}
        layers = [
            DecoderStage(
                self.stage(layer.predictions),
                self._points(layer.samples.points[0]),
                layer.samples.weights[0].cpu().numpy(),
                None if memory_attention is None else memory_attention.cpu().numpy(),
            )
            for layer, memory_attention in zip_longest(outputs.layers, recorded.memory_attention)
        ]
        query_points, query_levels = self._places(selection.chosen[0], grid)
        return Trace(
            detections=layers[-1].result.detections(threshold),
            pixels=pixels,
            tiling=self.tiling,
            token_scores=self._probability_maps(selection.token_logits.amax(-1), grid),
            query_points=query_points,
            query_levels=query_levels,
            query_tiles=np.full(len(query_points), self.index),
            proposals=self.stage(selection.proposals),
            layers=layers,
            gates=[
                self._cell_map(gate, stride_of[gate.shape[0], gate.shape[1]], f" {path}")
                for path, gate in recorded.gates
            ],
            aifi=[_dense_attention(recorded, grid)] if recorded.aifi else [],
            filtered=self._filtered(filtering, recorded.token_samples, grid) if filtering else None,
            memory_slots=self._slot_names(layers[0].memory_attention),
        )

    def _filtered(self, filtering: Filtering, samples: list[Samples], grid: Grid) -> FilteredTokens:
        kept, geometry = filtering.kept[0][0], filtering.geometry
        ranks = np.flatnonzero(self.tile.owns(self._points(grid.cells[kept, :2])))
        kept = kept[torch.from_numpy(ranks)]
        place, cell = grid.cells[kept].split(2, -1)
        boxes = foci = None
        if geometry:
            centre, size = place + geometry.offset[0, kept] * cell, geometry.size[0, kept] * cell
            boxes = self._boxes(torch.cat([centre, size], -1))
            if geometry.shift is not None:
                foci = self._points(centre + geometry.shift[0, kept] * size)
        counts = np.array([layer.shape[1] for layer in filtering.kept])
        return FilteredTokens(
            self._probability_maps(filtering.salience, grid),
            *self._places(kept, grid),
            tiles=np.full(len(kept), self.index, np.int32),
            layers_survived=(ranks[:, None] < counts).sum(1, np.uint8),
            samples=self._token_samples(samples, ranks, place),
            boxes=boxes,
            foci=foci,
            centre=None if filtering.centre is None else filtering.centre[0, kept].cpu().numpy(),
        )

    def _token_samples(
        self, samples: list[Samples], ranks: np.ndarray, places: Tensor
    ) -> list[TokenSamples]:
        """The tokens at `places` have these `ranks`, and each layer refined the first ranks."""
        counts = np.searchsorted(ranks, [layer.weights.shape[1] for layer in samples])
        wanted = counts.sum() * samples[0].weights[0, 0].numel() * len(self.tiling.tiles)
        counts = np.ceil(counts * min(1, MOST_ENCODER_POINTS / max(1, wanted))).astype(int)
        factors, layers = torch.from_numpy(self.tile.factors).to(places.device), []
        for (points, weights), count in zip(samples, counts, strict=True):
            rows = torch.from_numpy(ranks[:count]).to(places.device)
            offsets = points[0].index_select(0, rows) - places[:count, None, None, None]
            halves = (offsets * factors).half(), weights[0].index_select(0, rows).half()
            layers.append(TokenSamples(np.arange(count), *(part.cpu().numpy() for part in halves)))
        return layers

    def _slot_names(self, attention: np.ndarray | None) -> list[str]:
        if attention is None:
            return []
        if attention.shape[1] == 1:
            return ["mixed"]
        return [*(category.name for category in self.classes), "background"]

    def _points(self, xy: Tensor) -> np.ndarray:
        return xy.cpu().numpy() * self.tile.factors + self.tile.origin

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
        width, height = (self.tile.factors * stride).tolist()
        return CellMap(level_name(stride) + suffix, values.cpu().numpy(), (width, height))


def level_name(stride: int) -> str:
    return f"P{stride.bit_length() - 1}"


def _dense_attention(recorded: Recorded, grid: Grid) -> DenseAttention:
    (height, width, _, _), window = grid.levels[-1], recorded.aifi_window
    rows, columns = (window, window) if window else (height, width)
    queries, keys = (
        windows.unflatten(1, (rows, columns))
        .unflatten(0, (-(-height // rows), -1))
        .transpose(1, 2)  # (windows down, rows, windows across, columns, M, C / M)
        .flatten(2, 3)
        .flatten(0, 1)[:height, :width]
        .cpu()
        .numpy()
        for windows in recorded.aifi
    )
    return DenseAttention(queries, keys, window)
