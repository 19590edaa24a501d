"""What a detector is made of: one frozen config for each stage.

The upper bounds are far above any real model. They let a damaged checkpoint be refused at once.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dronedet_core.settings import Settings

Width = Annotated[int, Field(ge=8, le=4096, multiple_of=4)]
Depth = Annotated[int, Field(ge=1, le=24)]
QueryCount = Annotated[int, Field(ge=1, le=3000)]


class ResNetConfig(Settings):
    kind: Literal["resnet-vd"] = "resnet-vd"
    width: Width = 64  # of the first stage; each later one doubles it
    blocks: tuple[Depth, Depth, Depth, Depth] = (2, 2, 2, 2)
    fast_stages: int = Field(
        default=0, ge=0, le=3
    )  # the last n stages become Fast-Residual-1 blocks


class ESDNetConfig(Settings):
    kind: Literal["esdnet"] = "esdnet"
    width: Width = 32  # of the first convolution
    bottlenecks: Depth = 3  # in each C2f


class ProjectionConfig(Settings):
    kind: Literal["projection"] = "projection"
    finest_stride: Literal[4, 8] = 8  # 4 adds the P2 level


class HybridEncoderConfig(Settings):
    kind: Literal["hybrid"] = "hybrid"
    fusion: Literal["repvgg", "edf-fam"] = "repvgg"
    repvgg_blocks: Depth = 3
    hidden: Width = 1024  # of AIFI's feed-forward network
    window: int | None = Field(
        default=None, ge=1, le=64
    )  # AIFI's window in cells; None is the whole map


class AnchorQueriesConfig(Settings):
    kind: Literal["anchor"] = "anchor"
    count: QueryCount = 300
    finest_side: float = Field(
        default=0.05, gt=0, lt=1
    )  # a first-level proposal, as a share of the image


class PeakQueriesConfig(Settings):
    kind: Literal["peak"] = "peak"
    count: QueryCount = 300  # for each 640 × 512 pixels


class DecoderConfig(Settings):
    layers: Depth = 3
    hidden: Width = 1024
    points: Depth = 4  # sampled by each head on each level


class ModelConfig(Settings):
    width: Width = 256
    heads: Depth = 8
    backbone: ResNetConfig | ESDNetConfig = Field(default=ResNetConfig(), discriminator="kind")
    neck: ProjectionConfig = ProjectionConfig()
    encoder: HybridEncoderConfig = HybridEncoderConfig()
    queries: AnchorQueriesConfig | PeakQueriesConfig = Field(
        default=AnchorQueriesConfig(), discriminator="kind"
    )
    decoder: DecoderConfig = DecoderConfig()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} cannot be split among {self.heads} heads")
        return self
