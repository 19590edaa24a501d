"""Join what a model did in each tile into what it did with the image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dronedet_core.inference.seams import Seams
from dronedet_core.inference.tiling import Tile, Tiling
from dronedet_core.inference.trace import (
    CellMap,
    DecoderStage,
    FilteredTokens,
    Stage,
    TokenSamples,
    Trace,
)


def join_stages(stages: Sequence[Stage], tiling: Tiling, confident: float) -> Stage:
    if len(stages) == 1:
        return stages[0]
    query_tiles = np.repeat(np.arange(len(stages)), [len(stage.boxes) for stage in stages])
    seams = Seams(tiling, query_tiles, confident)
    return replace(stages[0], **_joined(stages, "boxes", "probabilities"), seams=seams)


def join_traces(traces: Sequence[Trace], confident: float, threshold: float) -> Trace:
    if len(traces) == 1:
        return traces[0]
    tiling = traces[0].tiling
    layers = [
        DecoderStage(
            join_stages([each.result for each in layer], tiling, confident),
            **_joined(layer, "points", "weights", "memory_attention"),
        )
        for layer in zip(*(trace.layers for trace in traces), strict=True)
    ]
    filtered = [trace.filtered for trace in traces if trace.filtered]
    return replace(
        traces[0],
        detections=layers[-1].result.detections(threshold),
        token_scores=_stitch_each([trace.token_scores for trace in traces], tiling),
        **_joined(traces, "query_points", "query_levels", "query_tiles"),
        proposals=join_stages([trace.proposals for trace in traces], tiling, confident),
        layers=layers,
        gates=_stitch_each([trace.gates for trace in traces], tiling),
        aifi=[attention for trace in traces for attention in trace.aifi],
        filtered=_join_filtered(filtered, tiling) if filtered else None,
    )


def blank_map(name: str, stride: int, tiling: Tiling) -> CellMap:
    """Zeros over the whole image, in cells of `stride` input pixels."""
    cell_width, cell_height = (stride * factor for factor in tiling.factors)
    width, height = tiling.image_size
    # The small margin keeps rounding errors from adding a row or a column.
    shape = (math.ceil(height / cell_height - 1e-4), math.ceil(width / cell_width - 1e-4))
    return CellMap(name, np.zeros(shape, np.float32), (cell_width, cell_height))


def add_tile(canvas: CellMap, values: np.ndarray, stride: int, tile: Tile, core: bool) -> None:
    """Add a tile's map, in cells of `stride` input pixels, over the tile or over its core alone."""
    spans, sources = [], []
    for axis in (1, 0):
        count, cell = canvas.values.shape[1 - axis], canvas.cell_size[axis]
        low, high = (tile.core if core else tile.region)[axis::2]
        centres = (np.arange(count) + 0.5) * cell
        first, last = np.searchsorted(centres, [low, high])
        if not core and high > (count - 1) * cell:  # that cell's centre may lie beyond the image
            last = count
        places = (centres[first:last] - tile.origin[axis]) / (tile.factors[axis] * stride)
        spans.append(slice(first, last))
        sources.append(places.astype(int).clip(0, values.shape[1 - axis] - 1))
    canvas.values[tuple(spans)] += values[np.ix_(*sources)]


def _stitch_each(by_tile: Sequence[list[CellMap]], tiling: Tiling) -> list[CellMap]:
    """Each cell comes from the tile that owns it. The overview's cells are too coarse to show."""
    stitched = []
    for maps in zip(*by_tile, strict=True):
        stride = round(maps[0].cell_size[0] / tiling.grid[0].factors[0])
        stitched.append(blank_map(maps[0].name, stride, tiling))
        for part, tile in zip(maps, tiling.grid, strict=False):
            add_tile(stitched[-1], part.values, stride, tile, core=True)
    return stitched


def _join_filtered(parts: Sequence[FilteredTokens], tiling: Tiling) -> FilteredTokens:
    starts = np.cumsum([0, *(len(part.points) for part in parts[:-1])])
    samples = [
        TokenSamples(
            np.concatenate([one.tokens + start for one, start in zip(layer, starts, strict=True)]),
            **_joined(layer, "offsets", "weights"),
        )
        for layer in zip(*(part.samples for part in parts), strict=True)
    ]
    return FilteredTokens(
        salience=_stitch_each([part.salience for part in parts], tiling),
        samples=samples,
        **_joined(parts, "points", "levels", "tiles", "layers_survived", "boxes", "foci", "centre"),
    )


def _joined(parts: Sequence[object], *fields: str) -> dict[str, Any]:
    """These fields of all parts, end to end. A field that the model lacks stays None."""
    columns = {name: [getattr(part, name) for part in parts] for name in fields}
    return {
        name: None if arrays[0] is None else np.concatenate(arrays)
        for name, arrays in columns.items()
    }
