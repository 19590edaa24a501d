"""Salience: a cheap guess at which tokens lie on objects, so that the encoder can skip the rest."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import MLP
from dronedet_core.models.pyramid import Grid, to_tokens


class SalienceScorer(nn.Module):
    """One scorer for all levels, run from coarse to fine: each level's scores scale the next."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.judge = MLP(width, width // 2, width // 4, 1, activation=nn.GELU)
        self.cascade = nn.ParameterList(
            torch.empty(()).uniform_(-0.3, 0.3) for _ in range(levels - 1)
        )

    def forward(self, tokens: Tensor, grid: Grid) -> Tensor:  # (B, N, C) -> (B, N) logits
        *finer, coarsest = grid.to_maps(tokens)
        scores = [self._score(coarsest)]
        for level, alpha in zip(reversed(finer), self.cascade, strict=True):
            hint = F.interpolate(scores[0], level.shape[2:], mode="bilinear")
            scores.insert(0, self._score(level * (1 + alpha * hint)))
        return to_tokens(scores)[..., 0]

    def _score(self, level: Tensor) -> Tensor:  # (B, C, H, W) -> (B, 1, H, W)
        own, shared = self.read(level.permute(0, 2, 3, 1)).chunk(2, -1)
        scene = shared.mean((1, 2), keepdim=True).expand_as(own)
        return self.judge(torch.cat([own, scene], -1)).permute(0, 3, 1, 2)


def filter_tokens(priority: Tensor, grid: Grid, shares: tuple[float, ...]) -> Tensor:
    """Keep each level's share of its tokens. `priority` (B, N) -> their indices, best first."""
    survivors = []
    for (height, width, _, start), share in zip(grid.levels, shares, strict=True):
        level = priority[:, start : start + height * width]
        survivors.append(start + level.topk(share_of(height * width, share)).indices)
    kept = torch.cat(survivors, 1)
    return kept.gather(1, priority.gather(1, kept).argsort(descending=True, stable=True))


def share_of(count: int, share: float) -> int:
    return max(1, round(count * share))
