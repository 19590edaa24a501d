"""Where a model looked: pure functions of a trace, in the original image's pixels.

Layers and heads count from 0, and None takes the mean over all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dronedet_core.errors import InputError
from dronedet_core.inference.stitching import add_tile, blank_map
from dronedet_core.inference.trace import CellMap, DenseAttention, FilteredTokens, Trace

AIFI_STRIDE = 32
Point = tuple[float, float]
Source = int | Point  # a query, which stands for the token that it came from, or a place


@dataclass(frozen=True)
class SampledPoints:
    """Deformable attention as it is: weighted points. Some may lie outside the image."""

    points: np.ndarray  # (n, 2)
    weights: np.ndarray  # (n,) summing to 1
    layers: np.ndarray  # (n,)
    heads: np.ndarray  # (n,)
    levels: np.ndarray  # (n,) places in `Trace.token_scores`


@dataclass(frozen=True)
class MemoryShares:
    slots: list[str]
    shares: np.ndarray  # (decoder layers, slots) of self-attention; the rest goes to other queries


def query_samples(
    trace: Trace, query: int, layer: int | None = None, head: int | None = None
) -> SampledPoints:
    """The points that a query read in the decoder."""
    query = checked_query(trace, query)
    stages = {index: trace.layers[index] for index in _chosen("layer", layer, len(trace.layers))}
    return _listed({i: (s.points[query], s.weights[query]) for i, s in stages.items()}, head)


def encoder_samples(
    trace: Trace, source: Source, layer: int | None = None, head: int | None = None
) -> SampledPoints | None:
    """The points that one token read in a sparse encoder; None if it was not refined there."""
    tokens = trace.filtered
    if tokens is None or (token := _token(trace, tokens, source)) is None:
        return None
    read = {}
    for index in _chosen("layer", layer, len(tokens.samples)):
        samples = tokens.samples[index]
        for row in np.flatnonzero(samples.tokens == token):
            read[index] = (tokens.points[token] + samples.offsets[row], samples.weights[row])
    return _listed(read, head) if read else None


def splat(trace: Trace, samples: SampledPoints) -> CellMap:
    """The share of the attention that fell on each of the finest cells."""
    heat = _blank(trace, "Sampling points")
    for level in np.unique(samples.levels):
        on_level = samples.levels == level
        _spread(heat, trace, level, samples.points[on_level], samples.weights[on_level])
    return heat


def encoder_attention(trace: Trace, layer: int | None = None, head: int | None = None) -> CellMap:
    """The share of all of the encoder's attention that each cell received.

    In a sparse encoder a token's attention counts by its salience, since most of the tokens that
    it keeps are background and would drown the rest.
    """
    if trace.filtered is None:
        _chosen("layer", layer, 1)
        heat = blank_map("AIFI", AIFI_STRIDE, trace.tiling)
        for attention, tile in zip(trace.aifi, trace.tiling.grid, strict=False):
            add_tile(heat, _received(attention, head), AIFI_STRIDE, tile, core=True)
        return _as_shares(heat)

    tokens, heat = trace.filtered, _blank(trace, "Encoder")
    salience = token_salience(tokens)
    for index in _chosen("layer", layer, len(tokens.samples)):
        samples = tokens.samples[index]
        heads = _chosen("head", head, samples.weights.shape[1])
        centres, counts = (each[samples.tokens, None, None] for each in (tokens.points, salience))
        for level in range(len(tokens.salience)):
            points = centres + samples.offsets[:, heads, level]
            weights = counts * samples.weights[:, heads, level]
            _spread(heat, trace, level, points.reshape(-1, 2), weights.ravel())
    return _as_shares(heat)


def encoder_attention_from(
    trace: Trace, source: Source, layer: int | None = None, head: int | None = None
) -> CellMap | None:
    """The share of one token's attention that each cell received; None if it was not refined."""
    if trace.filtered:
        samples = encoder_samples(trace, source, layer, head)
        return replace(splat(trace, samples), name="Encoder") if samples else None
    _chosen("layer", layer, 1)
    point, index = _place(trace, source)
    attention, tile = trace.aifi[index], trace.tiling.tiles[index]
    shape = attention.keys.shape[:2]
    row, column = ((point - tile.origin) / tile.factors // AIFI_STRIDE).astype(int)[::-1]
    row, column = min(row, shape[0] - 1), min(column, shape[1] - 1)
    window, values = _window(attention, row, column), np.zeros(shape, np.float32)
    values[window] = _weights(attention.queries[row, column, None], attention.keys[window], head)[0]
    heat = blank_map("AIFI", AIFI_STRIDE, trace.tiling)
    add_tile(heat, values, AIFI_STRIDE, tile, core=False)
    return _as_shares(heat)


def memory_attention(trace: Trace, query: int | None = None) -> MemoryShares | None:
    """How much a query, or the mean detection, heeded each slot; None if there is no such thing."""
    queries = trace.detections.queries if query is None else [checked_query(trace, query)]
    shares = [s.memory_attention[queries] for s in trace.layers if s.memory_attention is not None]
    if not shares or not len(queries):
        return None
    return MemoryShares(trace.memory_slots, np.mean(shares, axis=1))


def token_salience(tokens: FilteredTokens) -> np.ndarray:
    """(n,) for each token that was kept."""
    salience = np.zeros(len(tokens.points), np.float32)
    for level, cells in enumerate(tokens.salience):
        on_level = tokens.levels == level
        salience[on_level] = cells.values[_cell(cells, tokens.points[on_level])]
    return salience


def checked_query(trace: Trace, query: int) -> int:
    return _chosen("query", query, len(trace.query_points))[0]


def _chosen(what: str, index: int | None, count: int) -> Sequence[int]:
    if index is None:
        return list(range(count))
    if not 0 <= index < count:
        raise InputError(f"There is no {what} {index}; choose from 0 to {count - 1}.")
    return [int(index)]


def _listed(read: dict[int, tuple[np.ndarray, np.ndarray]], head: int | None) -> SampledPoints:
    """`read` holds each layer's (heads, levels, points, 2) points and their weights."""
    points, weights = (np.stack(part) for part in zip(*read.values(), strict=True))
    layers, heads, levels, _ = np.meshgrid(*map(np.arange, weights.shape), indexing="ij")
    taken = np.isin(heads, _chosen("head", head, weights.shape[1]))
    shares = weights[taken] / weights[taken].sum(dtype=np.float64)
    numbers = np.array(list(read))[layers[taken]]
    return SampledPoints(points[taken], shares, numbers, heads[taken], levels[taken])


def _place(trace: Trace, source: Source) -> tuple[np.ndarray, int]:
    """A source's point, and the tile that speaks for it."""
    if isinstance(source, int | np.integer):
        query = checked_query(trace, source)
        return trace.query_points[query], int(trace.query_tiles[query])
    point, (width, height) = np.array(source, np.float32), trace.tiling.image_size
    if not (0 <= point[0] <= width and 0 <= point[1] <= height):
        raise InputError(f"The point {source} lies outside the {width}×{height} image.")
    return point, next(i for i, tile in enumerate(trace.tiling.grid) if tile.owns(point))


def _token(trace: Trace, tokens: FilteredTokens, source: Source) -> int | None:
    """A query's own token, or the finest kept token whose cell holds a point."""
    point, tile = _place(trace, source)
    grid = len(trace.tiling.grid)
    # Where tiles overlap, the owner's tokens stand for those of its neighbours.
    rows = np.flatnonzero((tokens.tiles < grid) == (tile < grid))
    if isinstance(source, int | np.integer):
        rows = rows[tokens.levels[rows] == trace.query_levels[source]]
    cell_sizes = np.array([cells.cell_size for cells in tokens.salience], np.float32)
    gaps = np.abs(tokens.points[rows] - point) / cell_sizes[tokens.levels[rows]]
    rows = rows[(gaps <= 0.5).all(1)]
    return int(rows[tokens.levels[rows].argmin()]) if len(rows) else None


def _window(attention: DenseAttention, row: int, column: int) -> tuple[slice, slice]:
    side = attention.window or max(attention.keys.shape[:2])
    top, left = row - row % side, column - column % side
    return slice(top, top + side), slice(left, left + side)


def _weights(queries: np.ndarray, keys: np.ndarray, head: int | None) -> np.ndarray:
    """(n, heads, channels) queries and (H, W, heads, channels) keys -> (n, H, W)."""
    heads = _chosen("head", head, keys.shape[2])
    flat = keys.reshape(-1, *keys.shape[2:])
    scores = queries[:, heads].transpose(1, 0, 2) @ flat[:, heads].transpose(1, 2, 0)
    odds = np.exp((scores - scores.max(-1, keepdims=True)) / keys.shape[-1] ** 0.5)
    return (odds / odds.sum(-1, keepdims=True)).mean(0).reshape(-1, *keys.shape[:2])


def _received(attention: DenseAttention, head: int | None) -> np.ndarray:
    height, width, *per_cell = attention.keys.shape
    side, received = attention.window or max(height, width), np.zeros((height, width), np.float32)
    for row in range(0, height, side):
        for column in range(0, width, side):
            window = _window(attention, row, column)
            queries = attention.queries[window].reshape(-1, *per_cell)
            received[window] = _weights(queries, attention.keys[window], head).sum(0)
    return received


def _blank(trace: Trace, name: str) -> CellMap:
    finest = trace.token_scores[0]
    return CellMap(name, np.zeros_like(finest.values), finest.cell_size)


def _cell(cells: CellMap, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column that hold each point, or else the nearest."""
    x, y = (points / cells.cell_size).astype(int).clip(0, np.array(cells.values.shape[::-1]) - 1).T
    return y, x


def _spread(
    heat: CellMap, trace: Trace, level: int, points: np.ndarray, weights: np.ndarray
) -> None:
    """Add each weight to the four cells of its level that bilinear sampling read."""
    cells = trace.token_scores[level]
    height, width = cells.values.shape
    # A rim of one cell, and one more at the far ends, takes whatever fell outside.
    x = (points[:, 0] / cells.cell_size[0] + 0.5).clip(0, width + 1)
    y = (points[:, 1] / cells.cell_size[1] + 0.5).clip(0, height + 1)
    corner, shape = y.astype(int) * (width + 3) + x.astype(int), (height + 3, width + 3)
    across, down = x - np.floor(x), y - np.floor(y)
    summed = np.zeros(shape[0] * shape[1])
    for row, row_weights in enumerate((weights * (1 - down), weights * down)):
        for column, share in enumerate((1 - across, across)):
            places = corner + (row * shape[1] + column)
            summed += np.bincount(places, row_weights * share, len(summed))
    ratio = round(cells.cell_size[0] / heat.cell_size[0])
    finer = summed.reshape(shape)[1:-2, 1:-2].repeat(ratio, 0).repeat(ratio, 1) / ratio**2
    heat.values[:] += finer[: heat.values.shape[0], : heat.values.shape[1]]


def _as_shares(heat: CellMap) -> CellMap:
    return replace(heat, values=heat.values / (heat.values.sum() or 1))
