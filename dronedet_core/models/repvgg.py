"""How RT-DETR and Salience DETR merge two levels."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import ConvNorm, SqueezeExcitation


class RepVGGBlock(nn.Module):
    """A 3×3 and a 1×1 convolution side by side."""

    def __init__(self, width: int, groups: int = 1) -> None:
        super().__init__()
        self.wide = ConvNorm(width, width, 3, groups=groups)
        self.point = ConvNorm(width, width, groups=groups)

    def forward(self, features: Tensor) -> Tensor:
        if self.wide.is_affine:  # the 1×1 kernel then joins the middle of the 3×3 one
            (wide, wide_bias), (point, point_bias) = self.wide.folded(), self.point.folded()
            kernel = wide + F.pad(point, (1, 1, 1, 1))
            return F.silu(
                self.wide.conv._conv_forward(features, kernel, wide_bias + point_bias), inplace=True
            )
        return F.silu(self.wide(features) + self.point(features))


class ResidualRepVGGBlock(RepVGGBlock):
    """Salience DETR's variant: grouped, with squeeze-and-excitation, and added to its input."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__(width, groups)
        self.excite = SqueezeExcitation(width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.excite(super().forward(features))


class RepVGGFusion(nn.Module):
    """Two views of both maps, each `inner` wide: one goes through `blocks`, the other around."""

    def __init__(self, width: int, inner: int, blocks: Iterable[RepVGGBlock]) -> None:
        super().__init__()
        self.enter = ConvNorm(2 * width, inner, activation=nn.SiLU)
        self.blocks = nn.Sequential(*blocks)
        self.bypass = ConvNorm(2 * width, inner, activation=nn.SiLU)
        self.merge = ConvNorm(inner, width, activation=nn.SiLU) if inner != width else nn.Identity()

    def forward(self, own: Tensor, neighbour: Tensor) -> Tensor:  # (B, C, H, W) each
        both = torch.cat([neighbour, own], 1)
        return self.merge(self.blocks(self.enter(both)) + self.bypass(both))
