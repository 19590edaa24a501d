"""The encoder of RT-DETR and Drone-DETR: attention within one level, convolution across levels."""

from collections.abc import Sequence

from torch import Tensor, nn

from dronedet_core.models.aifi import AIFI
from dronedet_core.models.outputs import Encoded
from dronedet_core.models.path_aggregation import PathAggregation
from dronedet_core.models.projection import Projection
from dronedet_core.models.pyramid import Grid, to_tokens


class HybridEncoder(nn.Module):
    def __init__(self, aifi: AIFI, paths: PathAggregation, output: Projection) -> None:
        super().__init__()
        self.aifi = aifi
        self.paths = paths
        self.output = output

    def forward(self, maps: Sequence[Tensor], grid: Grid) -> Encoded:
        *finer, coarsest = maps
        fused = self.paths([*finer, self.aifi(coarsest).type_as(coarsest)])
        return Encoded(to_tokens(self.output(fused)).float(), grid)
