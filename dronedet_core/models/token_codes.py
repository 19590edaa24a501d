"""What Salience DETR adds to tokens: where each one is, and that the encoder has passed it over."""

import math

import torch
from torch import Tensor, nn

from dronedet_core.models.layers import sine_code
from dronedet_core.models.pyramid import Grid


class TokenPositions(nn.Module):
    """A learned vector for each level and, if `absolute`, a sine code of the place in the image."""

    def __init__(self, width: int, levels: int, absolute: bool) -> None:
        super().__init__()
        self.absolute = absolute
        self.levels = nn.Parameter(torch.empty(levels, width).uniform_(-0.1, 0.1))

    def forward(self, grid: Grid) -> Tensor:  # (N, C)
        counts = (level.height * level.width for level in grid.levels)
        code = torch.cat(
            [v.expand(count, -1) for v, count in zip(self.levels, counts, strict=True)]
        )
        if not self.absolute:
            return code
        angles = 2 * math.pi * grid.cells[:, :2] / grid.box_scale[:2]
        return code + sine_code(angles.flip(-1), self.levels.shape[1] // 2)


class BackgroundEmbedding(nn.Module):
    """A learned half-vector for each row and each column. With one entry, it is one vector."""

    def __init__(self, width: int, entries: int) -> None:
        super().__init__()
        self.rows, self.columns = (
            nn.Parameter(torch.empty(entries, width // 2).uniform_()) for _ in range(2)
        )

    def forward(self, grid: Grid) -> Tensor:  # (N, C)
        codes = []
        for height, width, _, _ in grid.levels:
            rows = _entries(self.rows, height)[:, None].expand(-1, width, -1)
            columns = _entries(self.columns, width).expand(height, -1, -1)
            codes.append(torch.cat([columns, rows], -1).flatten(0, 1))
        return torch.cat(codes)


def _entries(table: Tensor, cells: int) -> Tensor:
    """An entry for each cell. On a map that outgrows the table, neighbours share one."""
    cell = torch.arange(cells, device=table.device)
    return table[cell * min(cells, len(table)) // cells]
