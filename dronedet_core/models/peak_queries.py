"""Query selection for the nano models: the peaks of a dense score map, with boxes in pixels.

Nothing here depends on the size of the image or on a place in it, so a model can learn from small
crops and then read whole frames.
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
    def __init__(self, width: int, heads: int, classes: int, count: int) -> None:
        super().__init__()
        self.count = count
        self.embed = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True))
        self.classify = rare_class_head(width, classes)
        self.locate = zeroed(nn.Linear(width, 4))
        self.content = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.place = MLP(2, width, width)
        self.relate = MLP(4, 16, heads)

    def forward(self, encoded: Encoded) -> Selection:
        grid = encoded.grid
        features = self.embed(encoded.tokens)
        logits = self.classify(features)
        priors = torch.cat([grid.cells[:, :2], grid.cells[:, 2:] * PRIOR_SIDE], -1)
        boxes = self.refine(priors, self.locate(features), grid)

        ranked = logits.detach() - OFF_PEAK_PENALTY * _off_peak(logits.detach(), grid)
        chosen = ranked.amax(-1).topk(grid.count_for_area(self.count)).indices
        proposals = Predictions(pick(ranked, chosen), pick(boxes.detach(), chosen))
        content = self.content(pick(encoded.tokens, chosen))
        queries = Queries(content, proposals.boxes, proposals.logits)
        return Selection(logits, boxes, chosen, proposals, queries)

    def position(self, boxes: Tensor, grid: Grid) -> Tensor:
        return self.place((boxes[..., 2:] / 16).log())  # size alone, around 0 for small objects

    def attention_bias(self, boxes: Tensor) -> Tensor:
        rows = max(1, PAIRS_AT_ONCE // boxes[..., 0].numel())
        return torch.cat([self._bias_towards(boxes, own) for own in boxes.split(rows, 1)], 2)

    def _bias_towards(self, others: Tensor, own: Tensor) -> Tensor:  # -> (B, M, own, others)
        own, others = own.mT[..., None], others.mT.contiguous()[:, :, None]  # (B, 4, ...) each
        gap = (others[:, :2] - own[:, :2]).abs() / own[:, 2:]  # in box sides
        relation = torch.cat([(1 + gap).log(), others[:, 2:].log() - own[:, 2:].log()], 1)
        # The fixed fall-off keeps a frame's many distant queries as silent as they are in a crop.
        falloff = (gap[:, :1] + gap[:, 1:]).clamp(max=80) / 2
        return self.relate(relation.permute(0, 2, 3, 1).contiguous()).permute(0, 3, 1, 2) - falloff

    def refine(self, boxes: Tensor, delta: Tensor, grid: Grid) -> Tensor:
        centre, size = boxes[..., :2], boxes[..., 2:]
        growth = delta[..., 2:].clamp(-4, 4).exp()
        return torch.cat([centre + delta[..., :2] * size, size * growth], -1)

    def class_head(self, width: int, classes: int) -> nn.Module:
        return zeroed(nn.Linear(width, classes))


def _off_peak(logits: Tensor, grid: Grid) -> Tensor:
    """(B, N, K) -> (B, N, 1): true where one of the 3×3 neighbours on the level scores higher."""
    maps = grid.to_maps(logits.amax(-1, keepdim=True))
    return to_tokens([level < _highest_around(level) for level in maps])


def _highest_around(level: Tensor) -> Tensor:
    """A 3×3 max pool. On one channel, comparing shifted copies is several times quicker."""
    padded = F.pad(level, (1, 1, 1, 1), value=-torch.inf)
    rows = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:])
    return rows[:, :, :-2].maximum(rows[:, :, 1:-1]).maximum(rows[:, :, 2:])
