"""ESDNet, Drone-DETR's backbone (section 3.1): most of its work goes into the shallow maps."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.backbone import Backbone
from dronedet_core.models.layers import ConvNorm


class MixedPoolingDownsample(nn.Module):
    """Halve a map three ways, so that a target of a few pixels survives at least one of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.strided = nn.Sequential(ConvNorm(width, width), ConvNorm(width, width, 3, 2, nn.ReLU))
        self.after_average = ConvNorm(width, width // 2)
        self.after_max = ConvNorm(width, width // 2)

    def paths(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, H, W) -> the convolved and the pooled path, each (B, C, H / 2, W / 2)."""
        average = self.after_average(F.avg_pool2d(features, 2, ceil_mode=True))
        peak = self.after_max(F.max_pool2d(features, 2, ceil_mode=True))
        return self.strided(features), torch.cat([average, peak], 1)


class MPD1(MixedPoolingDownsample):
    """Figure 5: the paths are concatenated, which doubles the width."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat(self.paths(features), 1)


class MPD2(MixedPoolingDownsample):
    """Figure 6: the paths are added, which keeps the width."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(*self.paths(features))


class PartialConv(nn.Module):
    """A 3×3 convolution on the first quarter of the channels. The rest pass through."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.split = [width // 4, width - width // 4]
        self.conv = nn.Conv2d(width // 4, width // 4, 3, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        convolved, untouched = features.split(self.split, 1)
        return torch.cat([self.conv(convolved), untouched], 1)


class FasterNetBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.partial = PartialConv(width)
        self.expand = ConvNorm(width, 2 * width, activation=nn.GELU)
        self.reduce = nn.Conv2d(2 * width, width, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.reduce(self.expand(self.partial(features)))


class FastResidual(nn.Module):
    """Figure 4: Fast-Residual-1 or -2, after the MPD that it is given."""

    def __init__(self, downsample: MPD1 | MPD2, outputs: int) -> None:
        super().__init__()
        self.downsample = downsample
        self.block = FasterNetBlock(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.block(self.downsample(features))


class C2f(nn.Module):
    """Pass half of the channels down a chain of residual blocks, and keep every stop on the way."""

    def __init__(self, width: int, bottlenecks: int) -> None:
        super().__init__()
        half = width // 2
        self.enter = ConvNorm(width, width, activation=nn.SiLU)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(ConvNorm(half, half, 3, 1, nn.SiLU), ConvNorm(half, half, 3, 1, nn.SiLU))
            for _ in range(bottlenecks)
        )
        self.merge = ConvNorm((2 + bottlenecks) * half, width, activation=nn.SiLU)

    def forward(self, features: Tensor) -> Tensor:
        pieces = list(self.enter(features).chunk(2, 1))
        for bottleneck in self.bottlenecks:
            pieces.append(pieces[-1] + bottleneck(pieces[-1]))
        return self.merge(torch.cat(pieces, 1))


class SFEM(nn.Sequential):
    """The shallow feature enhancement module, which turns the stride-2 map into P2."""

    def __init__(self, width: int, bottlenecks: int) -> None:
        super().__init__(
            C2f(width, bottlenecks),
            FastResidual(MPD1(width), 2 * width),
            C2f(2 * width, bottlenecks),
        )


def esdnet(width: int, bottlenecks: int) -> Backbone:
    stem = nn.Sequential(
        ConvNorm(3, width, 3, 1, nn.SiLU), ConvNorm(width, 2 * width, 3, 2, nn.SiLU)
    )
    shallow, deep = 4 * width, 8 * width
    stages = [
        SFEM(2 * width, bottlenecks),
        FastResidual(MPD2(shallow), shallow),
        FastResidual(MPD1(shallow), deep),
        FastResidual(MPD2(deep), deep),
    ]
    return Backbone(stem, stages, [shallow, shallow, deep, deep])
