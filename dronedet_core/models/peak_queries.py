"""Query selection for nano models and `fast-detr`: the peaks of a dense score map.

Boxes are coded in pixels, and only the number of queries depends on the image's size. Nothing
depends on a place in it, so a model can learn from small crops and then read whole frames.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import MLP, rare_class_head, zeroed
from dronedet_core.models.outputs import Encoded, Predictions, Queries, Selection
from dronedet_core.models.pyramid import Grid, pick, to_tokens
from dronedet_core.models.query_scheme import QueryScheme

OFF_PEAK_PENALTY = 5.0  # without it, the neighbours of a peak become duplicate detections
PAIRS_AT_ONCE = 2**17  # of queries, so that relating them stays within the cache
PRIOR_SIDE = 3.0  # of a token's box before correction, in cells


class PeakQueries(QueryScheme):
    def __init__(
        self,
        width: int,
        heads: int,
        classes: int,
        count: int,
        local_maxima: bool = True,
        geometry_bias: bool = True,
    ) -> None:
        super().__init__()
        self.count = count
        self.penalty = OFF_PEAK_PENALTY * local_maxima
        self.embed = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True))
        self.classify = rare_class_head(width, classes)
        self.locate = zeroed(nn.Linear(width, 4))
        self.content = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.place = MLP(2, width, width)
        self.relate = MLP(4, 16, heads) if geometry_bias else None

    def forward(self, encoded: Encoded) -> Selection:
        grid = encoded.grid
        features = self.embed(encoded.tokens)
        logits = self.classify(features)
        ranked = logits.detach() - self.penalty * _off_peak(logits.detach(), grid)
        chosen = ranked.amax(-1).topk(grid.count_for_area(self.count)).indices

        boxes = self._boxes(pick(features, chosen), grid.cells[chosen], grid)
        proposals = Predictions(pick(ranked, chosen), boxes.detach())
        content = self.content(pick(encoded.tokens, chosen))
        queries = Queries(content, proposals.boxes, proposals.logits)
        everywhere = self._boxes(features, grid.cells, grid) if self.training else None
        return Selection(logits, everywhere, chosen, proposals, queries)

    def _boxes(self, features: Tensor, cells: Tensor, grid: Grid) -> Tensor:
        priors = torch.cat([cells[..., :2], cells[..., 2:] * PRIOR_SIDE], -1)
        return self.refine(priors, self.locate(features), grid)

    def position(self, boxes: Tensor, grid: Grid) -> Tensor:
        return self.place((boxes[..., 2:] / 16).log())  # size alone, around 0 for small objects

    def attention_bias(self, boxes: Tensor) -> Tensor | None:
        if self.relate is None:
            return None
        rows = max(1, PAIRS_AT_ONCE // boxes[..., 0].numel())
        return torch.cat([_bias(self.relate, own, boxes) for own in boxes.split(rows, 1)], 2)

    def refine(self, boxes: Tensor, delta: Tensor, grid: Grid) -> Tensor:
        centre, size = boxes[..., :2], boxes[..., 2:]
        growth = delta[..., 2:].clamp(-4, 4).exp()
        return torch.cat([centre + delta[..., :2] * size, size * growth], -1)

    def class_head(self, width: int, classes: int) -> nn.Module:
        return zeroed(nn.Linear(width, classes))


def _bias(relate: nn.Module, own: Tensor, others: Tensor) -> Tensor:  # -> (B, M, own, others)
    own, others = own.mT[..., None], others.mT.contiguous()[:, :, None]  # (B, 4, ...) each
    gap = (others[:, :2] - own[:, :2]).abs() / own[:, 2:]  # in box sides
    relation = torch.cat([(1 + gap).log(), others[:, 2:].log() - own[:, 2:].log()], 1)
    # The fixed fall-off keeps a frame's many distant queries as silent as they are in a crop.
    falloff = (gap[:, :1] + gap[:, 1:]).clamp(max=80) / 2
    return relate(relation.permute(0, 2, 3, 1).contiguous()).permute(0, 3, 1, 2) - falloff


def _off_peak(logits: Tensor, grid: Grid) -> Tensor:
    """(B, N, K) -> (B, N, 1): true where one of the 3×3 neighbours on the level scores higher."""
    maps = grid.to_maps(logits.amax(-1, keepdim=True))
    return to_tokens([level < _highest_around(level) for level in maps])


def _highest_around(level: Tensor) -> Tensor:
    """A 3×3 max pool. On one channel, comparing shifted copies is several times quicker."""
    padded = F.pad(level, (1, 1, 1, 1), value=-torch.inf)
    rows = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:])
    return rows[:, :, :-2].maximum(rows[:, :, 1:-1]).maximum(rows[:, :, 2:])
