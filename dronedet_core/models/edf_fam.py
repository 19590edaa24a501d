"""EDF-FAM, Drone-DETR's way to merge two levels (section 3.2)."""

import torch
from torch import Tensor, nn

from dronedet_core.models.deformable_conv import DeformableConv
from dronedet_core.models.layers import ConvNorm


class SpatialBranch(nn.Sequential):
    """Eq. 1: where to trust which map. (B, 2C, H, W) -> (B, C, H, W)."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Conv2d(2 * width, width, 1))
        for _ in range(2):
            self.extend([DeformableConv(width, width), nn.BatchNorm2d(width), nn.ReLU()])


class ChannelBranch(nn.Module):
    """Eqs. 2-3: which channels to take from which map. The 1-D kernels slide along channels."""

    kernels = (7, 5, 3)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = ConvNorm(2 * width, width, activation=nn.ReLU)
        self.slides = nn.ModuleList(nn.Conv1d(1, 1, kernel) for kernel in self.kernels)
        self.restore = nn.Linear(sum(width - kernel + 1 for kernel in self.kernels), width)

    def forward(self, both: Tensor) -> Tensor:  # (B, 2C, H, W) -> (B, C, 1, 1)
        pooled = self.reduce(both).mean((2, 3))[:, None]  # (B, 1, C)
        slid = torch.cat([slide(pooled) for slide in self.slides], -1)
        return self.restore(slid[:, 0])[..., None, None]


class EDFFAM(nn.Module):
    """Eqs. 4-5: one gate weighs a level's own map (X) against its resampled neighbour (Y).

    The paper leaves out `merge`, which brings the concatenation back to the model's width.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = SpatialBranch(width)
        self.channel = ChannelBranch(width)
        self.gate = nn.Sigmoid()  # a module, so that a trace can read it with a hook
        self.merge = ConvNorm(2 * width, width, activation=nn.SiLU)

    def forward(self, own: Tensor, neighbour: Tensor) -> Tensor:  # (B, C, H, W) each
        both = torch.cat([own, neighbour], 1)
        gate = self.gate(self.spatial(both) + self.channel(both))
        return self.merge(torch.cat([gate * own, (1 - gate) * neighbour], 1))
