"""Query selection as in the papers: a fixed number of anchors, in shares of the image."""

import torch
from torch import Tensor, nn

from dronedet_core.models.layers import MLP, rare_class_head, xavier
from dronedet_core.models.outputs import Encoded, Predictions, Queries, Selection
from dronedet_core.models.pyramid import Grid, pick
from dronedet_core.models.query_scheme import QueryScheme


class AnchorQueries(QueryScheme):
    """Score every token, keep the best `count`, and correct the square anchor under each."""

    def __init__(self, width: int, classes: int, count: int, finest_side: float) -> None:
        super().__init__()
        self.count = count
        self.finest_side = finest_side
        self.embed = nn.Sequential(xavier(width, width), nn.LayerNorm(width))
        self.classify = rare_class_head(width, classes)
        self.locate = MLP(width, width, width, 4, start_at_zero=True)
        self.place = MLP(4, 2 * width, width)

    def forward(self, encoded: Encoded) -> Selection:
        grid = encoded.grid
        anchors = self.anchors(grid)  # (N, 4)
        # Sides have no lower limit, since `finest_side` may be set below 0.01 for tiny targets.
        valid = (anchors[:, :2] > 0.01).all(-1, True) & (anchors < 0.99).all(-1, True)
        features = self.embed(encoded.tokens * valid)
        logits = self.classify(features)
        chosen = self.choose(logits.detach().amax(-1), grid)

        features = pick(features, chosen)
        anchor_logits = anchors.logit().where(valid, torch.inf)[chosen]
        boxes = (anchor_logits + self.locate(features)).sigmoid() * grid.box_scale
        proposals = Predictions(pick(logits, chosen), boxes)
        queries = Queries(
            self.content(features), boxes.detach(), torch.zeros_like(proposals.logits)
        )
        return Selection(logits, None, chosen, proposals, queries)

    def choose(self, scores: Tensor, grid: Grid) -> Tensor:  # (B, N) -> (B, Q)
        return scores.topk(min(self.count, scores.shape[1])).indices

    def content(self, features: Tensor) -> Tensor:  # of the chosen tokens, (B, Q, C)
        return features.detach()

    def anchors(self, grid: Grid) -> Tensor:
        """A box on each token, in shares of the image. Its side doubles from level to level."""
        centres, strides = grid.cells[:, :2], grid.cells[:, 2:]
        sides = self.finest_side * strides / grid.levels[0].stride
        return torch.cat([centres / grid.box_scale[:2], sides], -1)

    def position(self, boxes: Tensor, grid: Grid) -> Tensor:
        return self.place(boxes / grid.box_scale)

    def attention_bias(self, boxes: Tensor) -> None:
        return None

    def refine(self, boxes: Tensor, delta: Tensor, grid: Grid) -> Tensor:
        share = (boxes / grid.box_scale).clamp(0, 1)
        logit = (share.clamp(min=1e-5) / (1 - share).clamp(min=1e-5)).log()
        return (logit + delta).sigmoid() * grid.box_scale

    def class_head(self, width: int, classes: int) -> nn.Module:
        return rare_class_head(width, classes)
