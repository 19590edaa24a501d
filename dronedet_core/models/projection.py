"""The plainest neck: bring each level to the model's width."""

from collections.abc import Sequence

from torch import Tensor, nn

from dronedet_core.models.layers import ConvNorm, Norm


class Projection(nn.Module):
    """A 1×1 convolution for each of `widths`. Any finer maps that it is given are left out.

    `extra_level` adds a level, made from the coarsest map at twice its stride.
    """

    def __init__(
        self,
        widths: Sequence[int],
        width: int,
        norm: Norm = nn.BatchNorm2d,
        extra_level: bool = False,
    ) -> None:
        super().__init__()
        self.levels = nn.ModuleList(ConvNorm(inputs, width, norm=norm) for inputs in widths)
        self.extra = ConvNorm(widths[-1], width, 3, 2, norm=norm) if extra_level else None

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        used = maps[-len(self.levels) :]
        projected = [project(level) for project, level in zip(self.levels, used, strict=True)]
        return [*projected, self.extra(maps[-1])] if self.extra else projected
