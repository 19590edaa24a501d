"""Backbones: ResNet-vd (RT-DETR), ResNet-50 (Salience DETR and GM-DETR), and `fast-detr`'s own."""

from collections.abc import Sequence

from torch import Tensor, nn

from dronedet_core.models.backbone import Backbone
from dronedet_core.models.esdnet import MPD1, FastResidual
from dronedet_core.models.layers import ConvNorm


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, project: bool = False) -> None:
        super().__init__()
        self.body = nn.Sequential(
            ConvNorm(inputs, outputs, 3, stride, nn.ReLU), ConvNorm(outputs, outputs, 3)
        )
        self.pool = nn.AvgPool2d(2, ceil_mode=True) if stride == 2 else nn.Identity()
        self.shortcut = ConvNorm(inputs, outputs) if project else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features).add_(self.shortcut(self.pool(features))).relu_()


def resnet_vd(width: int, blocks: Sequence[int], fast_stages: int = 0) -> Backbone:
    """A stem of three convolutions, and shortcuts that average before they project.

    `fast_stages` swaps the last stages for Fast-Residual-1, as Drone-DETR's Table 5 does.
    """
    stem = nn.Sequential(
        ConvNorm(3, width // 2, 3, 2, nn.ReLU),
        ConvNorm(width // 2, width // 2, 3, 1, nn.ReLU),
        ConvNorm(width // 2, width, 3, 1, nn.ReLU),
        nn.MaxPool2d(3, 2, 1),
    )
    widths = [width * 2**stage for stage in range(4)]
    stages: list[nn.Module] = []
    for stage, (inputs, outputs) in enumerate(zip([width, *widths], widths, strict=False)):
        if stage >= 4 - fast_stages:
            stages.append(FastResidual(MPD1(inputs), outputs))
        else:
            first = BasicBlock(inputs, outputs, stride=2 if stage else 1, project=True)
            rest = [BasicBlock(outputs, outputs) for _ in range(blocks[stage] - 1)]
            stages.append(nn.Sequential(first, *rest))
    return Backbone(stem, stages, widths)


def plain_net(widths: Sequence[int], blocks: Sequence[int]) -> Backbone:
    """For `fast-detr`: few passes over the large maps, where a CPU waits for its memory."""
    stages = [
        nn.Sequential(
            ConvNorm(inputs, outputs, 3, 2, nn.ReLU),
            *(BasicBlock(outputs, outputs) for _ in range(count)),
        )
        for inputs, outputs, count in zip(widths, widths[1:], blocks, strict=False)
    ]
    return Backbone(ConvNorm(3, widths[0], 3, 2, nn.ReLU), stages, widths[1:])


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, stride: int = 1) -> None:
        super().__init__()
        outputs = 4 * inner
        self.body = nn.Sequential(
            ConvNorm(inputs, inner, 1, 1, nn.ReLU),
            ConvNorm(inner, inner, 3, stride, nn.ReLU),
            ConvNorm(inner, outputs),
        )
        self.shortcut = ConvNorm(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features).add_(self.shortcut(features)).relu_()


def bottleneck_resnet(width: int, blocks: Sequence[int]) -> Backbone:
    stem = nn.Sequential(ConvNorm(3, width, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1))
    widths = [4 * width * 2**stage for stage in range(4)]
    stages = []
    for stage, (inputs, outputs) in enumerate(zip([width, *widths], widths, strict=False)):
        first = Bottleneck(inputs, outputs // 4, stride=2 if stage else 1)
        rest = [Bottleneck(outputs, outputs // 4) for _ in range(blocks[stage] - 1)]
        stages.append(nn.Sequential(first, *rest))
    return Backbone(stem, stages, widths)
