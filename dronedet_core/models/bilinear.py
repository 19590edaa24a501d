"""Bilinear sampling as one gather: the operation under deformable convolution and attention."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Taps(NamedTuple):
    """The four cells around each sampling point, and the weight of each."""

    rows: Tensor  # (..., 4) of a table that holds the maps cell by cell
    weight: Tensor  # (..., 4) zero for a cell outside its map


def bilinear_taps(
    x: Tensor, y: Tensor, weight: Tensor, height: Tensor | int, width: Tensor | int, start: Tensor
) -> Taps:
    """Spread each point's `weight` over its four neighbouring cells.

    Cell centres lie at whole `x` and `y`. A point's map is `height` × `width` and begins at row
    `start` of the table. All arguments broadcast.
    """
    index, share = [], []
    columns = _neighbours(x, width)
    for row, row_share in _neighbours(y, height):
        row_start, row_weight = (start + row * width).int(), weight * row_share
        for column, column_share in columns:
            index.append(row_start + column)
            share.append(row_weight * column_share)
    return Taps(torch.stack(index, -1), torch.stack(share, -1))


def _neighbours(position: Tensor, cells: Tensor | int) -> list[tuple[Tensor, Tensor]]:
    """The cell before and the cell after `position` on one axis, each with its share."""
    before = position.detach().floor()
    fraction = position - before
    neighbours = []
    for cell, share in ((before.int(), 1 - fraction), (before.int() + 1, fraction)):
        nearest_inside = cell.clamp(min=0).clamp(max=cells - 1).int()
        neighbours.append((nearest_inside, share * (cell == nearest_inside)))
    return neighbours


def weighted_sum(table: Tensor, taps: Taps, taps_per_sum: int) -> Tensor:
    """Add up rows of `table` (R, C), `taps_per_sum` consecutive taps at a time -> fp32 (sums, C).

    An embedding bag does just this in one pass, reading each cell's channels from adjacent memory.
    """
    table = table.float().contiguous()
    index, weight = taps.rows.reshape(-1, taps_per_sum), taps.weight.reshape(-1, taps_per_sum)
    sums = F.embedding_bag(index, table.detach(), per_sample_weights=weight, mode="sum")
    return _TableGradient.apply(sums, table, index, weight) if table.requires_grad else sums


class _TableGradient(torch.autograd.Function):
    """Pass `sums` through, and give `table` its gradient: the same gather, transposed.

    PyTorch's own backward pass adds one row at a time, which takes four times as long on a CPU.
    """

    @staticmethod
    def forward(ctx: Any, sums: Tensor, table: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(index, weight)
        ctx.rows = len(table)
        return sums.view_as(sums)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        index, weight = ctx.saved_tensors
        rows, order = index.flatten().sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(ctx.rows, out=rows.new_empty(ctx.rows)))
        table_gradient = F.embedding_bag(
            order // index.shape[1],
            gradient.contiguous(),
            starts,
            per_sample_weights=weight.flatten().index_select(0, order),
            mode="sum",
        )
        return gradient, table_gradient, None, None
