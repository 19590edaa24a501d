"""What one stage hands to the next. The losses and `Detector.trace` read the same values."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from dronedet_core.models.cas import TokenGeometry
from dronedet_core.models.deformable_attention import Samples
from dronedet_core.models.pyramid import Grid


class Predictions(NamedTuple):
    logits: Tensor  # (B, Q, K)
    boxes: Tensor  # (B, Q, 4)


@dataclass(frozen=True)
class Filtering:
    """Which tokens a sparse encoder worked on, and why."""

    salience: Tensor  # (B, N) logits
    geometry: TokenGeometry | None  # with CAS, BBS or GRE
    centre: Tensor | None  # (B, N) with BBS: true for a centre token, false for a boundary one
    kept: list[Tensor]  # for each layer, (B, count) token indices: a prefix of the layer before's


@dataclass(frozen=True)
class Encoded:
    tokens: Tensor  # (B, N, C)
    grid: Grid
    filtering: Filtering | None = None


@dataclass(frozen=True)
class Queries:
    """What the decoder starts from."""

    content: Tensor  # (B, Q, C)
    boxes: Tensor  # (B, Q, 4)
    logits: Tensor  # (B, Q, K), which each layer adds its own to


@dataclass(frozen=True)
class Selection:
    """How the queries were chosen."""

    token_logits: Tensor  # (B, N, K)
    token_boxes: Tensor | None  # (B, N, 4), while training peak queries
    chosen: Tensor  # (B, Q) token indices, best first
    proposals: Predictions
    queries: Queries


@dataclass(frozen=True)
class ExtraQueries:
    """Queries put ahead of the model's own while training, and who may attend to whom."""

    queries: Queries  # E of them
    groups: Tensor  # (E,) an extra query sees its own group and the ordinary queries


@dataclass(frozen=True)
class LayerOutput:
    predictions: Predictions
    samples: Samples
    extra: Predictions  # for the extra queries; empty without them


@dataclass(frozen=True)
class Outputs:
    encoded: Encoded
    selection: Selection
    layers: list[LayerOutput]

    @property
    def final(self) -> Predictions:
        return self.layers[-1].predictions
