"""Deformable attention: each query reads a few points that it chooses, not the whole image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dronedet_core.models.bilinear import Taps, bilinear_taps, weighted_sum
from dronedet_core.models.layers import xavier, zeroed
from dronedet_core.models.pyramid import Grid


class Samples(NamedTuple):
    """Where queries looked, and how much."""

    points: Tensor  # (B, Q, M, L, P, 2) x and y in pixels
    weights: Tensor  # (B, Q, M, L, P), summing to 1 over each head's L × P points

    def taps(self, grid: Grid) -> Taps:
        """Taps of shape (B, Q, M, L, P, 4) into tokens flattened to (B × N, C)."""
        height, width, stride, start = grid.table[..., None]  # (L, 1) each
        images = torch.arange(len(self.points), device=grid.device).view(-1, 1, 1, 1, 1)
        x, y = (self.points / stride[..., None] - 0.5).unbind(-1)
        return bilinear_taps(x, y, self.weights, height, width, images * len(grid.cells) + start)


class PointSampler(nn.Module):
    """Predict each head's points and their weights from the query alone."""

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.shape = (heads, levels, points)
        self.weights = zeroed(nn.Linear(width, heads * levels * points))
        self.offsets = nn.Linear(width, heads * levels * points * 2)
        # At first each head looks along a ray of its own, at 1, 2, ... P steps.
        angle = torch.arange(heads, device="cpu") * (2 * math.pi / heads)
        ray = torch.stack([angle.cos(), angle.sin()], -1)
        ray = ray / ray.abs().amax(-1, keepdim=True)
        steps = ray[:, None, None] * torch.arange(1, points + 1, device="cpu")[:, None]
        with torch.no_grad():
            self.offsets.weight.zero_()
            self.offsets.bias.copy_(steps.expand(*self.shape, 2).flatten())

    def forward(self, query: Tensor, centre: Tensor, step: Tensor) -> Samples:
        """`query` (B, Q, C) looks around `centre` (B, Q, 2), in units of `step` (B, Q, L, 2)."""
        heads, levels, points = self.shape
        offsets = self.offsets(query).float().unflatten(-1, (*self.shape, 2))
        weights = self.weights(query).float().unflatten(-1, (heads, -1)).softmax(-1)
        return Samples(
            centre[:, :, None, None, None] + offsets * step[:, :, None, :, None],
            weights.unflatten(-1, (levels, points)),
        )


class DeformableCrossAttention(nn.Module):
    """The decoder's view of the image: points in and around each query's box, on every level."""

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.sampler = PointSampler(width, heads, levels, points)
        self.value = xavier(width, width)
        self.output = xavier(width, width)

    def forward(
        self, query: Tensor, boxes: Tensor, tokens: Tensor, grid: Grid
    ) -> tuple[Tensor, Samples]:  # query (B, Q, C), tokens (B, N, C) -> (B, Q, C)
        heads, levels, points = self.sampler.shape
        samples = self.sampler(query, boxes[..., :2], boxes[:, :, None, 2:] / (2 * points))
        taps = samples.taps(grid)
        # Sampling and projecting are both linear, so we project Q × M samples, not all N tokens.
        sampled = weighted_sum(tokens.flatten(0, 1), taps, levels * points * 4)
        sampled = sampled.view(*query.shape[:2], heads, -1)  # (B, Q, M, C)
        projection = self.value.weight.unflatten(0, (heads, -1))  # (M, C / M, C)
        values = torch.einsum("bqmc,mdc->bqmd", sampled, projection)
        inside = taps.weight.sum((3, 4, 5))[..., None]  # beyond the map there is no bias either
        values = values + inside * self.value.bias.view(heads, -1)
        return self.output(values.flatten(2)), samples
