"""The detector. Every preset and every ablation row is this class with other parts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dronedet_core.models.backbone import Backbone
from dronedet_core.models.decoder import Decoder
from dronedet_core.models.layers import full_precision
from dronedet_core.models.outputs import Encoded, ExtraQueries, Outputs
from dronedet_core.models.pyramid import Grid, pick
from dronedet_core.models.query_scheme import QueryScheme


class DETR(nn.Module):
    def __init__(
        self,
        backbone: Backbone,
        neck: nn.Module,
        encoder: nn.Module,
        queries: QueryScheme,
        decoder: Decoder,
        strides: Sequence[int],
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck
        self.encoder = encoder
        self.queries = queries
        self.decoder = decoder
        self.strides = tuple(strides)  # of the levels that the neck gives

    def forward(self, images: Tensor, extra: ExtraQueries | None = None) -> Outputs:
        """`images` is (B, 3, H, W). Boxes come back in its pixels."""
        return self.decode(self.encode(images), extra)

    def encode(self, images: Tensor) -> Encoded:
        maps = self.neck(self.backbone(images.contiguous(memory_format=torch.channels_last)))
        return self.encoder(maps, Grid.of(maps, self.strides, images))

    def decode(self, encoded: Encoded, extra: ExtraQueries | None = None) -> Outputs:
        with full_precision(encoded.tokens):
            selection = self.queries(encoded)
            layers = self.decoder(selection.queries, encoded, self.queries, extra)
        return Outputs(encoded, selection, layers)

    @torch.no_grad()
    def memorable(self, outputs: Outputs) -> Tensor:
        """(B × Q, C + K): the chosen tokens, each followed by its logits."""
        tokens, selection = outputs.encoded.tokens, outputs.selection
        chosen = [pick(values, selection.chosen) for values in (tokens, selection.token_logits)]
        return torch.cat(chosen, -1).flatten(0, 1)

    def after_step(self, memorable: Tensor) -> None:
        """The training loop calls this once the weights have moved. Nothing else changes memory."""
        if memory := self.decoder.memory:
            memory.remember(*memorable.tensor_split([memory.bank.shape[-1]], dim=1))
