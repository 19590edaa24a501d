"""The plainest neck: bring each level to the model's width."""

from collections.abc import Sequence

from torch import Tensor, nn

from dronedet_core.models.layers import ConvNorm


class Projection(nn.Module):
    """A 1×1 convolution for each of `widths`. Any finer maps that it is given are left out."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(ConvNorm(inputs, width) for inputs in widths)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        used = maps[-len(self.levels) :]
        return [project(level) for project, level in zip(self.levels, used, strict=True)]
