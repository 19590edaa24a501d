"""The steps from tokens to boxes, in one list that fits models of any depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from dronedet_core.analysis.query_choice import centres
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.trace import CellMap, Trace

# Geometry is learned on objects only, so a token less salient than this is no centre or boundary.
SALIENT = 0.25


class Kind(StrEnum):
    SCORED = "Scored tokens"
    ROLES = "Centre and boundary"
    ENCODER = "Encoder"
    RESCORED = "Class scores"
    QUERIES = "Queries"
    DECODER = "Decoder"


@dataclass(frozen=True)
class Step:
    kind: Kind
    layer: int = 0  # from 0

    @property
    def name(self) -> str:
        layered = self.kind in (Kind.ENCODER, Kind.DECODER)
        return f"{self.kind} {self.layer + 1}" if layered else self.kind.value


def steps(traces: Sequence[Trace]) -> list[Step]:
    """In the order that they run, with as many layers as the deepest model has."""
    encoder = max((depth(trace, encoder=True) for trace in traces), default=1)
    decoder = max(map(depth, traces), default=1)
    return [
        Step(Kind.SCORED),
        Step(Kind.ROLES),
        *(Step(Kind.ENCODER, layer) for layer in range(encoder)),
        *([Step(Kind.RESCORED)] if any(trace.filtered for trace in traces) else []),
        Step(Kind.QUERIES),
        *(Step(Kind.DECODER, layer) for layer in range(decoder)),
    ]


def depth(trace: Trace, encoder: bool = False) -> int:
    """The number of layers in the decoder, or else in the encoder."""
    if not encoder:
        return len(trace.layers)
    return len(trace.filtered.samples) if trace.filtered else 1


def head_count(trace: Trace, encoder: bool = False) -> int:
    if not encoder:
        return trace.layers[0].weights.shape[1]
    if trace.filtered:
        return trace.filtered.samples[0].weights.shape[1]
    return trace.aifi[0].keys.shape[2]


def queries_shown(
    trace: Trace, step: Step, threshold: float
) -> tuple[Detections | None, np.ndarray | None]:
    """The boxes of a step, and each query's dot (Q, 2), as `query_at` takes them."""
    if step.kind == Kind.QUERIES:
        return None, trace.query_points
    if step.kind == Kind.DECODER and step.layer < len(trace.layers):
        stage = trace.layers[step.layer].result
        return stage.detections(threshold), centres(stage.boxes)
    return trace.detections.above(threshold), None


def strongest(levels: Sequence[CellMap]) -> CellMap:
    """For each of the finest cells, the highest value of any level there."""
    finest = levels[0]
    values = finest.values
    for level in levels[1:]:
        ratio = round(level.cell_size[0] / finest.cell_size[0])
        rows, columns = (
            (np.arange(fine) // ratio).clip(max=coarse - 1)
            for fine, coarse in zip(values.shape, level.values.shape, strict=True)
        )
        values = np.maximum(values, level.values[np.ix_(rows, columns)])
    return CellMap(", ".join(level.name for level in levels), values, finest.cell_size)
