"""GRE (GM-DETR, section 3.4): let the geometry of a token's own box weigh the points it samples.

The paper relates every token to every other, which no memory holds. Here a token is related to its
own sampling points, which are what eq. 14 weighs.
"""

import torch
from torch import Tensor, nn

EPSILON = 1.0  # cells; a token on its box's centre would otherwise divide by 0
RELATION_WIDTH = 32


def geometric_relation(gap: Tensor, size: Tensor, to_centre: Tensor) -> Tensor:
    """Eq. 12 with log(1 + ratio), since a point in the token's own row would give log 0.

    In cells, each (..., 2): the `gap` from a token to a point, the `size` of the token's box, and
    the way from the token to that box's centre. Returns (..., 4).
    """
    gap = gap.abs()
    return torch.cat([gap / size, gap / (to_centre.abs() + EPSILON)], -1).log1p()


def relation_embedding() -> nn.Module:
    """Eq. 13, which all layers share."""
    return nn.Sequential(nn.Linear(4, RELATION_WIDTH), nn.ReLU())


class RelationWeights(nn.Module):
    """Eq. 16 and the average in eq. 14. There is no bias, because the softmax would cancel it."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.weight = nn.Linear(RELATION_WIDTH, heads).weight  # one row for each head

    def forward(self, content_weights: Tensor, embedded: Tensor) -> Tensor:
        """(B, Q, M, L, P) weights and (B, Q, M, L, P, 32) relations -> (B, Q, M, L, P)."""
        heads = torch.arange(len(self.weight), device=embedded.device)
        # One matrix product for all heads, of which each keeps its own column, beats M thin ones.
        logits = (embedded @ self.weight.T).take_along_dim(heads.view(1, 1, -1, 1, 1, 1), -1)
        relation_weights = logits.float().flatten(3).softmax(-1).view_as(content_weights)
        return (content_weights + relation_weights) / 2
