"""The encoder of Salience DETR and GM-DETR: choose tokens, then refine ever fewer of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dronedet_core.models.bbs import balanced_priority, is_centre
from dronedet_core.models.cas import GeometryHead
from dronedet_core.models.gre import relation_embedding
from dronedet_core.models.layers import full_precision
from dronedet_core.models.outputs import Encoded, Filtering
from dronedet_core.models.path_aggregation import PathAggregation
from dronedet_core.models.pyramid import Grid, pick, put, to_tokens
from dronedet_core.models.salience import SalienceScorer, filter_tokens, share_of
from dronedet_core.models.sparse_layer import Relations, SparseLayer
from dronedet_core.models.token_codes import BackgroundEmbedding, TokenPositions


@dataclass(frozen=True)
class TokenBudget:
    level_shares: tuple[float, ...]  # of each level's tokens that are kept at all
    layer_shares: tuple[float, ...]  # of those, that each layer refines
    dense: int  # tokens in dense attention
    dense_by_area: bool  # `dense` is a count for each 640 × 512 pixels
    boundary_ratio: float | None  # BBS's; None keeps tokens by salience alone


class ProposalHead(NamedTuple):
    """Query selection's first layers, which Salience DETR's encoder borrows but does not own."""

    embed: nn.Module
    classify: nn.Module


class TokenFilter(nn.Module):
    """Rank the tokens once, before any layer. Each layer refines a prefix of that order."""

    def __init__(
        self, scorer: SalienceScorer, geometry: GeometryHead | None, budget: TokenBudget
    ) -> None:
        super().__init__()
        self.scorer = scorer
        self.geometry = geometry
        self.budget = budget

    def forward(self, tokens: Tensor, embedded: Tensor, grid: Grid) -> Filtering:
        salience = self.scorer(embedded, grid)
        geometry = self.geometry(tokens) if self.geometry else None
        priority, centre = salience.detach(), None
        if geometry and self.budget.boundary_ratio is not None:
            centre = is_centre(geometry)
            priority = balanced_priority(priority, centre, self.budget.boundary_ratio)
        order = filter_tokens(priority, grid, self.budget.level_shares)
        kept = [order[:, : share_of(order.shape[1], share)] for share in self.budget.layer_shares]
        return Filtering(salience, geometry, centre, kept)


class SparseEncoder(nn.Module):
    def __init__(
        self,
        positions: TokenPositions,
        token_filter: TokenFilter,
        layers: Sequence[SparseLayer],
        background: BackgroundEmbedding,
        paths: PathAggregation | None,
        borrowed: ProposalHead | None,
    ) -> None:
        super().__init__()
        self.positions = positions
        self.filter = token_filter
        self.layers = nn.ModuleList(layers)
        self.relation = relation_embedding() if layers[0].attention.relation else None
        self.background = background
        self.paths = paths
        self.borrowed = borrowed

    def forward(self, maps: Sequence[Tensor], grid: Grid) -> Encoded:
        source, position = to_tokens(maps).float(), self.positions(grid)
        with full_precision(source):
            placed = source + position
            embedded = self.borrowed.embed(placed) if self.borrowed else placed
            filtering: Filtering = self.filter(source, embedded, grid)

        tokens = source  # every layer samples `source`, never an earlier layer's output
        for layer, kept in zip(self.layers, filtering.kept, strict=True):
            content = pick(tokens, kept)
            likeliest = self._likeliest(content, filtering.salience.gather(1, kept), grid)
            relations = self._relations(filtering, kept)
            places = position.index_select(0, kept.flatten()).view_as(content)
            content = layer(content, places, grid.cells[kept], likeliest, source, grid, relations)
            tokens = put(tokens, kept, content)

        passed_over = torch.ones_like(filtering.salience).scatter(1, filtering.kept[-1], 0)
        tokens = tokens + passed_over[..., None] * self.background(grid)
        if self.paths:
            tokens = to_tokens(self.paths(grid.to_maps(tokens))).float()
        return Encoded(tokens, grid, filtering)

    @torch.no_grad()
    def _likeliest(self, content: Tensor, salience: Tensor, grid: Grid) -> Tensor:
        """(B, few): the places, among a layer's kept tokens, of those that attend densely."""
        budget = self.filter.budget
        count = grid.count_for_area(budget.dense) if budget.dense_by_area else budget.dense
        if self.borrowed:
            with full_precision(content):
                salience = salience * self.borrowed.classify(content).amax(-1)
        return salience.topk(min(count, salience.shape[1])).indices

    def _relations(self, filtering: Filtering, kept: Tensor) -> Relations | None:
        if self.relation is None or filtering.geometry is None:
            return None
        size, offset = filtering.geometry.size.detach(), filtering.geometry.offset.detach()
        return Relations(self.relation, pick(size, kept), pick(offset, kept))
