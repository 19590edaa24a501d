"""Query selection as in Salience DETR and GM-DETR."""

import math

import torch
from torch import Tensor, nn

from dronedet_core.boxes import to_xyxy
from dronedet_core.models.anchor_queries import AnchorQueries
from dronedet_core.models.layers import MLP, sine_code
from dronedet_core.models.pyramid import Grid

CANDIDATES_PER_QUERY = 4


class SalienceQueries(AnchorQueries):
    """RT-DETR's anchors, without near-duplicates, and with learned content and sine positions."""

    def __init__(
        self, width: int, classes: int, count: int, finest_side: float, deduplicate: bool
    ) -> None:
        super().__init__(width, classes, count, finest_side)
        self.deduplicate = self.waits_for_values = deduplicate
        self.learned = nn.Parameter(torch.empty(count, width).uniform_(-1.7, 1.7))  # variance 1
        self.place = MLP(2 * width, width, width)

    def choose(self, scores: Tensor, grid: Grid) -> Tensor:
        """Drop a token that shares an edge with a better one, unless too few would be left."""
        if not self.deduplicate:
            return super().choose(scores, grid)
        from torchvision.ops import nms  # here, because importing it takes a second

        best, candidates = scores.topk(min(CANDIDATES_PER_QUERY * self.count, scores.shape[1]))
        cells = grid.cells[candidates]
        # Squares of 2×2 cells overlap by 1/3 across an edge and by 1/7 across a corner.
        squares = to_xyxy(torch.cat([cells[..., :2], 2 * cells[..., 2:]], -1))
        squares = squares + cells[..., 2:3] * max(grid.image_size)  # levels apart, by their strides
        dropped = torch.ones_like(candidates)
        for image in range(len(scores)):
            dropped[image, nms(squares[image], best[image], 0.3)] = 0
        return candidates.gather(1, dropped.argsort(stable=True)[:, : self.count])

    def content(self, features: Tensor) -> Tensor:
        return self.learned[: features.shape[1]].expand_as(features)

    def position(self, boxes: Tensor, grid: Grid) -> Tensor:
        angles = 2 * math.pi * boxes / grid.box_scale
        return self.place(sine_code(angles, self.learned.shape[1] // 2))
