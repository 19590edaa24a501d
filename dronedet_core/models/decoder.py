"""The decoder that all detectors share: each layer looks, then corrects every box and score."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.deformable_attention import DeformableCrossAttention, Samples
from dronedet_core.models.layers import MLP, SelfAttention
from dronedet_core.models.memory import MASA, MemoryUpdater
from dronedet_core.models.outputs import Encoded, ExtraQueries, LayerOutput, Predictions, Queries
from dronedet_core.models.query_scheme import QueryScheme


class DecoderLayer(nn.Module):
    """Queries hear one another, then read the image. `Decoder` applies the layer's two heads."""

    def __init__(
        self,
        self_attention: SelfAttention,
        cross_attention: DeformableCrossAttention,
        classify: nn.Module,
        width: int,
        hidden: int,
    ) -> None:
        super().__init__()
        self.self_attention = self_attention
        self.self_attention_norm = nn.LayerNorm(width)
        self.cross_attention = cross_attention
        self.cross_attention_norm = nn.LayerNorm(width)
        self.feed_forward = MLP(width, hidden, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.classify = classify
        self.locate = MLP(width, width, width, 4, start_at_zero=True)

    def forward(
        self,
        content: Tensor,
        position: Tensor,
        bias: Tensor | None,
        boxes: Tensor,
        seen: Encoded,
        memory: Tensor | None,
    ) -> tuple[Tensor, Samples]:  # (B, Q, C) -> (B, Q, C)
        if isinstance(self.self_attention, MASA):
            heard = self.self_attention(content, position, bias, memory)
        else:
            heard = self.self_attention(content, position, bias)
        content = self.self_attention_norm(content + heard)
        read, samples = self.cross_attention(content + position, boxes, seen.tokens, seen.grid)
        content = self.cross_attention_norm(content + read)
        return self.feed_forward_norm(content + self.feed_forward(content)), samples


class Decoder(nn.Module):
    def __init__(self, layers: list[DecoderLayer], memory: MemoryUpdater | None) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.memory = memory

    def forward(
        self, queries: Queries, encoded: Encoded, scheme: QueryScheme, extra: ExtraQueries | None
    ) -> list[LayerOutput]:
        mask, first = None, 0  # `first` is where the model's own queries begin
        if extra is not None:
            mask, first = _group_mask(extra.groups, queries.boxes.shape[1]), len(extra.groups)
            queries = _join(extra.queries, queries)

        grid, content, previous = encoded.grid, queries.content, queries.boxes
        memory = self.memory() if self.memory else None
        outputs = []
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            reference = previous.detach()
            bias = scheme.attention_bias(reference)
            if mask is not None:
                bias = mask if bias is None else bias + mask
            position = scheme.position(reference, grid)
            content, samples = layer(content, position, bias, reference, encoded, memory)

            logits, delta = queries.logits + layer.classify(content), layer.locate(content)
            # Equal values, different gradients: a layer's box loss reaches back one layer, no more.
            boxes = scheme.refine(previous, delta, grid)
            previous = scheme.refine(reference, delta, grid)
            outputs.append(
                LayerOutput(
                    Predictions(logits[:, first:], boxes[:, first:]),
                    Samples(samples.points[:, first:], samples.weights[:, first:]),
                    extra=Predictions(logits[:, :first], boxes[:, :first]),
                )
            )
        return outputs


def _join(first: Queries, second: Queries) -> Queries:
    return Queries(
        torch.cat([first.content, second.content], 1),
        torch.cat([first.boxes, second.boxes], 1),
        torch.cat([first.logits, second.logits], 1),
    )


def _group_mask(groups: Tensor, ordinary: int) -> Tensor:
    """(E + Q, E + Q) attention bias: all see the ordinary queries and their own group."""
    group = F.pad(groups, (0, ordinary), value=-1)
    return torch.where((group[:, None] == group) | (group == -1), 0.0, -torch.inf)
