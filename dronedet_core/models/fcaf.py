"""FCAF, GM-DETR's neck (section 3.2): every level is merged down into one fine map."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import ConvNorm, SqueezeExcitation, channel_mlp
from dronedet_core.models.projection import Projection


class FusionBlock(nn.Module):
    """Eqs. 2-3: a chain of dilations 1, 2 and 3 gives context 13 cells wide; a 3×3 keeps detail."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.dilated = nn.Sequential(
            *(ConvNorm(width, width, 3, groups=groups, dilation=rate) for rate in (1, 2, 3))
        )
        self.plain = ConvNorm(width, width, 3, groups=groups)
        self.excite = SqueezeExcitation(width)

    def forward(self, features: Tensor) -> Tensor:  # (B, C, H, W) -> (B, C, H, W)
        return self.excite(F.relu(self.dilated(features) + self.plain(features)))


class PooledGate(nn.Module):
    """Eqs. 4-6: weigh each channel by its peak and its mean, read by one shared MLP.

    Eq. 6 as printed gives the gate alone; here the gate multiplies the features.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = channel_mlp(width)

    def forward(self, features: Tensor) -> Tensor:  # (B, C, H, W) -> (B, C, H, W)
        gate = self.mlp(features.amax((2, 3))) + self.mlp(features.mean((2, 3)))
        return features * gate.sigmoid()[..., None, None]


class FCAF(nn.Module):
    """One merge: eq. 1, the fusion blocks, then the gate."""

    def __init__(self, width: int, blocks: int, groups: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(2 * width, width, 1)
        self.blocks = nn.Sequential(*(FusionBlock(width, groups) for _ in range(blocks)))
        self.gate = PooledGate(width)

    def forward(self, fine: Tensor, upsampled: Tensor) -> Tensor:  # (B, C, H, W) each
        merged = self.reduce(torch.cat([fine, upsampled], 1))
        return self.gate(self.blocks(merged) + merged)


class FPNMerge(nn.Module):
    """What Table 5 compares FCAF with: add the two maps, and smooth the sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.smooth = ConvNorm(width, width, 3)

    def forward(self, fine: Tensor, upsampled: Tensor) -> Tensor:
        return self.smooth(fine + upsampled)


class TopDownNeck(nn.Module):
    """From coarse to fine, upsample what has been merged so far and merge it with the next map."""

    def __init__(self, project: Projection, merge: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.project = project
        self.merges = nn.ModuleList(merge() for _ in range(len(project.levels) - 1))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:  # several levels -> the finest
        *finer, merged = self.project(maps)
        for merge, fine in zip(self.merges, reversed(finer), strict=True):
            merged = merge(fine, F.interpolate(merged, fine.shape[2:], mode="bilinear"))
        return [merged]
