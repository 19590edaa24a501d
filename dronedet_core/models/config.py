"""What a detector is made of: one frozen config for each stage.

The upper bounds are far above any real model. They let a damaged checkpoint be refused at once.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dronedet_core.settings import Settings

Width = Annotated[int, Field(ge=8, le=4096, multiple_of=4)]
Depth = Annotated[int, Field(ge=1, le=24)]
Blocks = Annotated[int, Field(ge=0, le=24)]
QueryCount = Annotated[int, Field(ge=1, le=3000)]
Shares = Annotated[
    tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1, max_length=24)
]
_BY_KIND = Field(discriminator="kind")


class ResNetConfig(Settings):
    kind: Literal["resnet-vd"] = "resnet-vd"
    width: Width = 64  # of the first stage; each later one doubles it
    blocks: tuple[Depth, Depth, Depth, Depth] = (2, 2, 2, 2)
    fast_stages: int = Field(default=0, ge=0, le=3)  # the last n become Fast-Residual-1 blocks


class BottleneckResNetConfig(Settings):
    kind: Literal["resnet"] = "resnet"
    width: Width = 64  # of the stem; the stages give 4, 8, 16 and 32 times as many channels
    blocks: tuple[Depth, Depth, Depth, Depth] = (3, 4, 6, 3)


class ESDNetConfig(Settings):
    kind: Literal["esdnet"] = "esdnet"
    width: Width = 32  # of the first convolution
    bottlenecks: Depth = 3  # in each C2f


class PlainNetConfig(Settings):
    kind: Literal["plain"] = "plain"
    widths: tuple[Width, Width, Width, Width, Width] = (16, 32, 32, 64, 128)  # strides 2 to 32
    blocks: tuple[Blocks, Blocks, Blocks, Blocks] = (0, 1, 1, 1)  # residual ones, from stride 4


class ProjectionConfig(Settings):
    kind: Literal["projection"] = "projection"
    finest_stride: Literal[4, 8] = 8  # 4 adds the P2 level
    extra_level: bool = False  # at stride 64
    norm: Literal["batch", "group"] = "batch"

    @property
    def strides(self) -> tuple[int, ...]:
        coarsest = 64 if self.extra_level else 32
        return tuple(s for s in (4, 8, 16, 32, 64) if self.finest_stride <= s <= coarsest)


class TopDownConfig(Settings):
    kind: Literal["top-down"] = "top-down"
    finest_stride: Literal[4, 8] = 4  # of the one map that it gives
    merge: Literal["fcaf", "fpn"] = "fcaf"
    blocks: Depth = 6  # in each FCAF merge
    groups: Depth = 4  # of their convolutions
    norm: Literal["batch", "group"] = "group"  # of the projections

    @property
    def strides(self) -> tuple[int, ...]:
        return (self.finest_stride,)


class HybridEncoderConfig(Settings):
    kind: Literal["hybrid"] = "hybrid"
    fusion: Literal["repvgg", "edf-fam"] = "repvgg"
    repvgg_blocks: Depth = 3
    hidden: Width = 1024  # of AIFI's feed-forward network
    window: int | None = Field(default=None, ge=1, le=64)  # AIFI's, in cells; None is the whole map


class SparseEncoderConfig(Settings):
    kind: Literal["sparse"] = "sparse"
    hidden: Width = 2048
    points: Depth = 4
    level_shares: Shares = (0.4, 0.8, 1.0, 1.0)  # of each level's tokens that are kept
    layer_shares: Shares = (1.0, 0.8, 0.6, 0.6, 0.4, 0.2)  # of those; one for each layer
    dense_tokens: QueryCount = 300  # the likeliest, which also attend to one another
    background_entries: int = Field(default=200, ge=1, le=4096)  # rows, and columns
    repvgg_blocks: Depth = 3  # in each merge of the PAN, which follows if there are several levels
    repvgg_groups: Depth = 4
    cas: bool = False
    bbs: bool = False
    boundary_ratio: float = Field(default=1.0, ge=0.01, le=100)  # BBS: for each centre token
    gre: bool = False


class AnchorQueriesConfig(Settings):
    kind: Literal["anchor"] = "anchor"
    count: QueryCount = 300
    finest_side: float = Field(default=0.05, gt=0, lt=1)  # of an anchor, as a share of the image


class SalienceQueriesConfig(Settings):
    kind: Literal["salience"] = "salience"
    count: QueryCount = 300
    finest_side: float = Field(default=0.05, gt=0, lt=1)
    deduplicate: bool = True  # drop a token that shares an edge with a better one


class PeakQueriesConfig(Settings):
    kind: Literal["peak"] = "peak"
    count: QueryCount = 300  # for each 640 × 512 pixels
    local_maxima: bool = True  # prefer tokens that outscore their neighbours
    geometry_bias: bool = True  # self-attention knows how two queries' boxes lie


class MemoryConfig(Settings):
    compressed: int = Field(default=64, ge=1, le=4096)  # a slot's width inside MASA
    mixed: bool = False  # one slot for everything, instead of one a class and one for background


class DecoderConfig(Settings):
    layers: Depth = 3
    hidden: Width = 1024
    points: Depth = 4  # sampled by each head on each level
    memory: MemoryConfig | None = None


class ModelConfig(Settings):
    width: Width = 256
    heads: Depth = 8
    backbone: Annotated[
        ResNetConfig | BottleneckResNetConfig | ESDNetConfig | PlainNetConfig, _BY_KIND
    ] = ResNetConfig()
    neck: Annotated[ProjectionConfig | TopDownConfig, _BY_KIND] = ProjectionConfig()
    encoder: Annotated[HybridEncoderConfig | SparseEncoderConfig, _BY_KIND] = HybridEncoderConfig()
    queries: Annotated[
        AnchorQueriesConfig | SalienceQueriesConfig | PeakQueriesConfig, _BY_KIND
    ] = AnchorQueriesConfig()
    decoder: DecoderConfig = DecoderConfig()

    @property
    def any_size(self) -> bool:
        """Whether nothing may depend on the image's size, so that the model can learn on crops."""
        return isinstance(self.queries, PeakQueriesConfig)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        neck, encoder, levels = self.neck, self.encoder, len(self.neck.strides)
        divisors = {"heads": self.heads, "norm groups": 32 if neck.norm == "group" else 1}
        if isinstance(neck, TopDownConfig):
            divisors["groups"] = neck.groups
        if isinstance(encoder, SparseEncoderConfig):
            divisors["RepVGG groups"] = encoder.repvgg_groups
            if len(encoder.level_shares) != levels:
                raise ValueError(f"the neck gives {levels} levels, and each needs a level share")
            if list(encoder.layer_shares) != sorted(encoder.layer_shares, reverse=True):
                raise ValueError("layer shares cannot grow, since dropped tokens never return")
        elif levels == 1:
            raise ValueError("the hybrid encoder merges levels, and this neck gives only one")
        for name, count in divisors.items():
            if self.width % count:
                raise ValueError(f"width {self.width} cannot be split among {count} {name}")
        return self
