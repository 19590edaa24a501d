"""Turn a `ModelConfig` into a model. No module of the model reads a config itself."""

from functools import partial

import torch
from torch import nn

from dronedet_core.errors import InputError
from dronedet_core.models.aifi import AIFI
from dronedet_core.models.anchor_queries import AnchorQueries
from dronedet_core.models.backbone import Backbone
from dronedet_core.models.cas import GeometryHead
from dronedet_core.models.config import (
    AnchorQueriesConfig,
    BottleneckResNetConfig,
    ESDNetConfig,
    HybridEncoderConfig,
    ModelConfig,
    PlainNetConfig,
    ProjectionConfig,
    SalienceQueriesConfig,
    SparseEncoderConfig,
)
from dronedet_core.models.decoder import Decoder, DecoderLayer
from dronedet_core.models.deformable_attention import DeformableCrossAttention
from dronedet_core.models.detr import DETR
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.esdnet import esdnet
from dronedet_core.models.fcaf import FCAF, FPNMerge, TopDownNeck
from dronedet_core.models.hybrid_encoder import HybridEncoder
from dronedet_core.models.layers import Norm, SelfAttention
from dronedet_core.models.memory import MASA, MemoryUpdater
from dronedet_core.models.path_aggregation import PathAggregation
from dronedet_core.models.peak_queries import PeakQueries
from dronedet_core.models.projection import Projection
from dronedet_core.models.query_scheme import QueryScheme
from dronedet_core.models.repvgg import RepVGGBlock, RepVGGFusion, ResidualRepVGGBlock
from dronedet_core.models.resnet import bottleneck_resnet, plain_net, resnet_vd
from dronedet_core.models.salience import SalienceScorer
from dronedet_core.models.salience_queries import SalienceQueries
from dronedet_core.models.sparse_encoder import (
    ProposalHead,
    SparseEncoder,
    TokenBudget,
    TokenFilter,
)
from dronedet_core.models.sparse_layer import DeformableSelfAttention, SparseLayer
from dronedet_core.models.token_codes import BackgroundEmbedding, TokenPositions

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
    neck = _neck(config, backbone)
    queries = _queries(config, classes)
    if isinstance(config.encoder, HybridEncoderConfig):
        encoder: nn.Module = _hybrid_encoder(config, config.encoder)
    else:
        encoder = _sparse_encoder(config, config.encoder, queries)
    decoder = _decoder(config, classes, queries)
    return DETR(backbone, neck, encoder, queries, decoder, config.neck.strides)


def _backbone(config: ModelConfig) -> Backbone:
    backbone = config.backbone
    if isinstance(backbone, ESDNetConfig):
        return esdnet(backbone.width, backbone.bottlenecks)
    if isinstance(backbone, BottleneckResNetConfig):
        return bottleneck_resnet(backbone.width, backbone.blocks)
    if isinstance(backbone, PlainNetConfig):
        return plain_net(backbone.widths, backbone.blocks)
    return resnet_vd(backbone.width, backbone.blocks, backbone.fast_stages)


def _neck(config: ModelConfig, backbone: Backbone) -> nn.Module:
    width, neck = config.width, config.neck
    widths = backbone.widths[backbone.strides.index(neck.finest_stride) :]
    norm: Norm = partial(nn.GroupNorm, 32) if neck.norm == "group" else nn.BatchNorm2d
    if isinstance(neck, ProjectionConfig):
        return Projection(widths, width, norm, neck.extra_level)
    merge = (
        partial(FCAF, width, neck.blocks, neck.groups)
        if neck.merge == "fcaf"
        else partial(FPNMerge, width)
    )
    return TopDownNeck(Projection(widths, width, norm), merge)


def _hybrid_encoder(config: ModelConfig, encoder: HybridEncoderConfig) -> HybridEncoder:
    width, levels = config.width, len(config.neck.strides)

    def fusion() -> nn.Module:
        if encoder.fusion == "edf-fam":
            return EDFFAM(width)
        blocks = [RepVGGBlock(width // 2) for _ in range(encoder.repvgg_blocks)]
        return RepVGGFusion(width, width // 2, blocks)

    return HybridEncoder(
        AIFI(width, config.heads, encoder.hidden, encoder.window),
        PathAggregation(width, levels, fusion),
        Projection([width] * levels, width),
    )


def _sparse_encoder(
    config: ModelConfig, encoder: SparseEncoderConfig, queries: QueryScheme
) -> SparseEncoder:
    width, heads, levels = config.width, config.heads, len(config.neck.strides)

    def layer() -> SparseLayer:
        attention = DeformableSelfAttention(width, heads, levels, encoder.points, encoder.gre)
        return SparseLayer(width, heads, encoder.hidden, attention)

    def fusion() -> nn.Module:
        block = partial(ResidualRepVGGBlock, width, encoder.repvgg_groups)
        return RepVGGFusion(width, width, [block() for _ in range(encoder.repvgg_blocks)])

    budget = TokenBudget(
        encoder.level_shares,
        encoder.layer_shares,
        encoder.dense_tokens,
        dense_by_area=config.any_size,
        boundary_ratio=encoder.boundary_ratio if encoder.bbs else None,
    )
    needs_geometry = encoder.cas or encoder.bbs or encoder.gre
    geometry = GeometryHead(width, focus=encoder.cas) if needs_geometry else None
    return SparseEncoder(
        TokenPositions(width, levels, absolute=not config.any_size),
        TokenFilter(SalienceScorer(width, levels), geometry, budget),
        [layer() for _ in encoder.layer_shares],
        BackgroundEmbedding(width, encoder.background_entries),
        PathAggregation(width, levels, fusion) if levels > 1 else None,
        # A densely supervised head would do the token filter's work for it, so it is not lent.
        ProposalHead(queries.embed, queries.classify)
        if isinstance(queries, AnchorQueries)
        else None,
    )


def _queries(config: ModelConfig, classes: int) -> QueryScheme:
    width, queries = config.width, config.queries
    if isinstance(queries, AnchorQueriesConfig):
        return AnchorQueries(width, classes, queries.count, queries.finest_side)
    if isinstance(queries, SalienceQueriesConfig):
        return SalienceQueries(
            width, classes, queries.count, queries.finest_side, queries.deduplicate
        )
    return PeakQueries(
        width, config.heads, classes, queries.count, queries.local_maxima, queries.geometry_bias
    )


def _decoder(config: ModelConfig, classes: int, queries: QueryScheme) -> Decoder:
    width, heads, decoder, memory = (
        config.width,
        config.heads,
        config.decoder,
        config.decoder.memory,
    )
    layers = [
        DecoderLayer(
            MASA(width, heads, memory.compressed) if memory else SelfAttention(width, heads),
            DeformableCrossAttention(width, heads, len(config.neck.strides), decoder.points),
            queries.class_head(width, classes),
            width,
            decoder.hidden,
        )
        for _ in range(decoder.layers)
    ]
    if memory is None:
        return Decoder(layers, None)
    return Decoder(layers, MemoryUpdater(width, heads, slots=1 if memory.mixed else classes + 1))
