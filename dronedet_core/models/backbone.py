"""The shape that all backbones share."""

from collections.abc import Sequence

from torch import Tensor, nn


class Backbone(nn.Module):
    """A stem and four stages, which give the maps P2 to P5."""

    strides = (4, 8, 16, 32)

    def __init__(self, stem: nn.Module, stages: Sequence[nn.Module], widths: Sequence[int]) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)
        self.widths = tuple(widths)

    def forward(self, images: Tensor) -> list[Tensor]:  # (B, 3, H, W) -> four (B, C, H, W)
        features = self.stem(images)
        maps = []
        for stage in self.stages:
            features = stage(features)
            maps.append(features)
        return maps
