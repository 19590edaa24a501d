"""One layer of the sparse encoder. It updates only the tokens that it is given."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dronedet_core.models.bilinear import Taps, weighted_sum
from dronedet_core.models.deformable_attention import PointSampler, Samples
from dronedet_core.models.gre import RelationWeights, geometric_relation
from dronedet_core.models.layers import MLP, SelfAttention, xavier
from dronedet_core.models.pyramid import Grid, pick, put


class Relations(NamedTuple):
    """What GRE needs: the shared embedding, and each kept token's predicted box in cells."""

    embed: nn.Module
    size: Tensor  # (B, Q, 2)
    to_centre: Tensor  # (B, Q, 2)


class DeformableSelfAttention(nn.Module):
    """Each token reads a few points around itself.

    With `gre` it is GM-DETR's relation-embedded attention (eq. 14), which projects no values.
    """

    def __init__(self, width: int, heads: int, levels: int, points: int, gre: bool) -> None:
        super().__init__()
        self.sampler = PointSampler(width, heads, levels, points)
        self.relation = RelationWeights(heads) if gre else None
        self.value = nn.Identity() if gre else xavier(width, width)
        self.output = xavier(width, width)

    def forward(
        self, query: Tensor, cells: Tensor, tokens: Tensor, grid: Grid, relations: Relations | None
    ) -> Tensor:  # query (B, Q, C) at cells (B, Q, 4), tokens (B, N, C) -> (B, Q, C)
        heads, levels, points = self.sampler.shape
        samples = self.sampler(query, cells[..., :2], grid.table[2].view(1, 1, -1, 1))
        if self.relation and relations:
            cell, size, to_centre = (
                part[:, :, None, None, None]
                for part in (cells, relations.size, relations.to_centre)
            )
            gap = (samples.points - cell[..., :2]) / cell[..., 2:]
            embedded = relations.embed(geometric_relation(gap, size, to_centre))
            samples = Samples(samples.points, self.relation(samples.weights, embedded))

        # Queries are many here, so values are projected first and each head gathers its own slice.
        rows, weights = samples.taps(grid)
        head = torch.arange(heads, device=rows.device, dtype=rows.dtype).view(-1, 1, 1, 1)
        table = self.value(tokens).reshape(-1, tokens.shape[-1] // heads)
        read = weighted_sum(table, Taps(rows * heads + head, weights), levels * points * 4)
        return self.output(read.view_as(query))


class SparseLayer(nn.Module):
    """Dense attention among the few likeliest tokens, then deformable attention for all."""

    def __init__(self, width: int, heads: int, hidden: int, attention: DeformableSelfAttention):
        super().__init__()
        self.dense = SelfAttention(width, heads)
        self.dense_norm = nn.LayerNorm(width)
        self.attention = attention
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = MLP(width, hidden, width)
        self.feed_forward_norm = nn.LayerNorm(width)

    def forward(
        self,
        content: Tensor,  # (B, Q, C)
        position: Tensor,  # (B, Q, C)
        cells: Tensor,  # (B, Q, 4)
        likeliest: Tensor,  # (B, few) places among the Q
        tokens: Tensor,  # (B, N, C)
        grid: Grid,
        relations: Relations | None,
    ) -> Tensor:
        few = pick(content, likeliest)
        few = self.dense_norm(few + self.dense(few, pick(position, likeliest)))
        content = put(content, likeliest, few)
        read = self.attention(content + position, cells, tokens, grid, relations)
        content = self.attention_norm(content + read)
        return self.feed_forward_norm(content + self.feed_forward(content))
