"""RT-DETR's way to merge two levels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import ConvNorm


class RepVGGBlock(nn.Module):
    """A 3×3 and a 1×1 convolution side by side."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide = ConvNorm(width, width, 3)
        self.point = ConvNorm(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return F.silu(self.wide(features) + self.point(features))


class RepVGGFusion(nn.Module):
    """Two half-width views of both maps: one goes through RepVGG blocks, the other around them."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        half = width // 2
        self.enter = ConvNorm(2 * width, half, activation=nn.SiLU)
        self.blocks = nn.Sequential(*(RepVGGBlock(half) for _ in range(blocks)))
        self.bypass = ConvNorm(2 * width, half, activation=nn.SiLU)
        self.merge = ConvNorm(half, width, activation=nn.SiLU)

    def forward(self, own: Tensor, neighbour: Tensor) -> Tensor:  # (B, C, H, W) each
        both = torch.cat([neighbour, own], 1)
        return self.merge(self.blocks(self.enter(both)) + self.bypass(both))
