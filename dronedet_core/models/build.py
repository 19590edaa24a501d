"""Turn a `ModelConfig` into a model. No module reads a config; only this file does."""

import torch
from torch import nn

from dronedet_core.errors import InputError
from dronedet_core.models.aifi import AIFI
from dronedet_core.models.anchor_queries import AnchorQueries
from dronedet_core.models.backbone import Backbone
from dronedet_core.models.config import AnchorQueriesConfig, ESDNetConfig, ModelConfig
from dronedet_core.models.decoder import Decoder, DecoderLayer
from dronedet_core.models.deformable_attention import DeformableCrossAttention
from dronedet_core.models.detr import DETR
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.esdnet import esdnet
from dronedet_core.models.hybrid_encoder import HybridEncoder
from dronedet_core.models.layers import SelfAttention
from dronedet_core.models.path_aggregation import PathAggregation
from dronedet_core.models.peak_queries import PeakQueries
from dronedet_core.models.projection import Projection
from dronedet_core.models.query_scheme import QueryScheme
from dronedet_core.models.repvgg import RepVGGFusion
from dronedet_core.models.resnet import resnet_vd

MOST_PARAMETERS = 500_000_000


def build_model(config: ModelConfig, classes: int) -> DETR:
    """A model with fresh weights, drawn from PyTorch's global generator."""
    parameters = count_parameters(config, classes)
    if parameters > MOST_PARAMETERS:
        raise InputError(
            f"These settings ask for {parameters:,} parameters; the limit is {MOST_PARAMETERS:,}."
        )
    return _assemble(config, classes).to(memory_format=torch.channels_last)


def count_parameters(config: ModelConfig, classes: int) -> int:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in _assemble(config, classes).parameters())


def _assemble(config: ModelConfig, classes: int) -> DETR:
    backbone = _backbone(config)
    finest = backbone.strides.index(config.neck.finest_stride)
    strides = backbone.strides[finest:]
    neck = Projection(backbone.widths[finest:], config.width)
    encoder = _hybrid_encoder(config, len(strides))
    queries = _queries(config, classes)
    decoder = _decoder(config, classes, len(strides), queries)
    return DETR(backbone, neck, encoder, queries, decoder, strides)


def _backbone(config: ModelConfig) -> Backbone:
    backbone = config.backbone
    if isinstance(backbone, ESDNetConfig):
        return esdnet(backbone.width, backbone.bottlenecks)
    return resnet_vd(backbone.width, backbone.blocks, backbone.fast_stages)


def _hybrid_encoder(config: ModelConfig, levels: int) -> HybridEncoder:
    width, encoder = config.width, config.encoder

    def fusion() -> nn.Module:
        if encoder.fusion == "edf-fam":
            return EDFFAM(width)
        return RepVGGFusion(width, encoder.repvgg_blocks)

    return HybridEncoder(
        AIFI(width, config.heads, encoder.hidden, encoder.window),
        PathAggregation(width, levels, fusion),
        Projection([width] * levels, width),
    )


def _queries(config: ModelConfig, classes: int) -> QueryScheme:
    queries = config.queries
    if isinstance(queries, AnchorQueriesConfig):
        return AnchorQueries(config.width, classes, queries.count, queries.finest_side)
    return PeakQueries(config.width, config.heads, classes, queries.count)


def _decoder(config: ModelConfig, classes: int, levels: int, queries: QueryScheme) -> Decoder:
    width, heads, decoder = config.width, config.heads, config.decoder
    return Decoder(
        [
            DecoderLayer(
                SelfAttention(width, heads),
                DeformableCrossAttention(width, heads, levels, decoder.points),
                queries.class_head(width, classes),
                width,
                decoder.hidden,
            )
            for _ in range(decoder.layers)
        ]
    )
