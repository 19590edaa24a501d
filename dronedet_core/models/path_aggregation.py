"""The path aggregation network (PAN): meaning flows down to fine maps, then detail flows back."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import ConvNorm


class PathAggregation(nn.Module):
    """`fusion` makes a module that merges a level's own map with its resampled neighbour."""

    def __init__(self, width: int, levels: int, fusion: Callable[[], nn.Module]) -> None:
        super().__init__()
        steps = range(levels - 1)
        self.lateral = nn.ModuleList(ConvNorm(width, width, 1, 1, nn.SiLU) for _ in steps)
        self.top_down = nn.ModuleList(fusion() for _ in steps)
        self.downsample = nn.ModuleList(ConvNorm(width, width, 3, 2, nn.SiLU) for _ in steps)
        self.bottom_up = nn.ModuleList(fusion() for _ in steps)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:  # fine to coarse, in and out
        *finer, current = maps
        laterals = []
        for lateral, fuse in zip(self.lateral, self.top_down, strict=True):
            own = finer.pop()
            laterals.append(lateral(current))
            current = fuse(own, F.interpolate(laterals[-1], own.shape[2:]))
        fused = [current]
        for downsample, fuse in zip(self.downsample, self.bottom_up, strict=True):
            fused.append(fuse(laterals.pop(), downsample(fused[-1])))
        return fused
