"""The named detectors, and the rows of the papers' ablation tables."""

from dronedet_core.errors import InputError
from dronedet_core.models.config import (
    BottleneckResNetConfig,
    DecoderConfig,
    ESDNetConfig,
    HybridEncoderConfig,
    MemoryConfig,
    ModelConfig,
    PeakQueriesConfig,
    PlainNetConfig,
    ProjectionConfig,
    ResNetConfig,
    SalienceQueriesConfig,
    SparseEncoderConfig,
    TopDownConfig,
)

RT_DETR = ModelConfig()
RT_DETR_NANO = ModelConfig(
    width=48,
    heads=4,
    backbone=ResNetConfig(width=16, blocks=(1, 1, 1, 1)),
    encoder=HybridEncoderConfig(repvgg_blocks=2, hidden=96, window=4),
    queries=PeakQueriesConfig(),
    decoder=DecoderConfig(layers=2, hidden=96),
)
FAST_DETR = RT_DETR_NANO.changed(
    {
        "width": 32,
        "backbone": PlainNetConfig(),
        "neck.finest_stride": 4,  # Drone-DETR's P2 is the dearest part, and gains the most
        "encoder.repvgg_blocks": 1,
        "queries.count": 150,
        "decoder.points": 2,
    }
)
SALIENCE_DETR = ModelConfig(
    backbone=BottleneckResNetConfig(),
    neck=ProjectionConfig(extra_level=True, norm="group"),
    encoder=SparseEncoderConfig(),
    queries=SalienceQueriesConfig(),
    decoder=DecoderConfig(layers=6, hidden=2048),
)
SALIENCE_DETR_NANO = RT_DETR_NANO.changed(
    {
        "backbone": BottleneckResNetConfig(width=16, blocks=(1, 1, 1, 1)),
        "neck": ProjectionConfig(extra_level=True),
        "encoder": SparseEncoderConfig(
            hidden=96, layer_shares=(1, 0.6), background_entries=1, repvgg_blocks=1, repvgg_groups=1
        ),
    }
)


def _drone_detr_rows(baseline: ModelConfig, esdnet: ESDNetConfig) -> dict[str, ModelConfig]:
    """Drone-DETR's Table 5 (Fast-Residual stages) and Table 6 (one module added at a time)."""
    row_b = baseline.changed({"backbone": esdnet})
    row_c = row_b.changed({"encoder.fusion": "edf-fam"})
    return {
        "table5-baseline": baseline,
        "table5-p5": baseline.changed({"backbone.fast_stages": 1}),
        "table5-p4-p5": baseline.changed({"backbone.fast_stages": 2}),
        "table5-p3-p5": baseline.changed({"backbone.fast_stages": 3}),
        "table6-a": baseline,
        "table6-b": row_b,
        "table6-c": row_c,
        "table6-d": row_c.changed({"neck.finest_stride": 4}),
        "baseline-p2": baseline.changed({"neck.finest_stride": 4}),  # the row that Table 6 lacks
    }


def _gm_detr_rows(
    baseline: ModelConfig, neck: TopDownConfig, background_entries: int, counts: tuple[int, ...]
) -> dict[str, ModelConfig]:
    """GM-DETR's Tables 4 to 7 and Figure 8."""
    assert isinstance(baseline.encoder, SparseEncoderConfig)
    layers, width = len(baseline.encoder.layer_shares), baseline.width
    switches: dict[str, dict[str, object]] = {
        # One map is left, so the score cascade, the size ranges and the PAN go too.
        "fcaf": {
            "neck": neck,
            "encoder.level_shares": (0.4,),
            "encoder.background_entries": background_entries,
        },
        "cas": {"encoder.cas": True},
        "bbs": {
            "encoder.bbs": True,
            "encoder.layer_shares": [(10 - n) / 10 for n in range(layers)],
        },
        "gre": {"encoder.gre": True},
        "memory": {"decoder.memory": MemoryConfig(compressed=width // 4)},
    }

    def having(modules: str) -> ModelConfig:
        return baseline.changed({k: v for m in modules.split("-") for k, v in switches[m].items()})

    full = having("fcaf-cas-bbs-gre-memory")
    partial_rows = [
        "fcaf",
        "fcaf-cas",
        "fcaf-cas-bbs",
        "fcaf-bbs",
        "fcaf-gre",
        "fcaf-cas-bbs-gre",
        "fcaf-cas-bbs-memory",
    ]
    return {
        "table4-baseline": baseline,
        **{f"table4-{modules}": having(modules) for modules in partial_rows},
        "table4-all": full,
        "table5-salience": baseline,
        "table5-salience-fcaf": having("fcaf"),
        "table5-fpn": full.changed({"neck.merge": "fpn"}),
        "table5-fcaf": full,
        "table6-none": having("fcaf-cas-bbs-gre"),
        # Named for the paper's widths, which are these shares of its 256.
        **{
            f"table6-{n}": full.changed({"decoder.memory.compressed": width * n // 256})
            for n in (32, 64, 128)
        },
        "table6-mixed": full.changed({"decoder.memory.mixed": True}),
        **{f"table7-{n}": full.changed({"queries.count": n}) for n in counts},
        **{
            f"figure8-{n:g}": full.changed({"encoder.boundary_ratio": n})
            for n in (0.25, 0.5, 1, 2, 4)
        },
    }


# 336 background entries give one to each stride-4 column of the widest input, 1344 px once padded.
ABLATIONS = {
    "gm-detr": _gm_detr_rows(SALIENCE_DETR, TopDownConfig(), 336, (100, 200, 300, 600)),
    "gm-detr-nano": _gm_detr_rows(
        SALIENCE_DETR_NANO,
        TopDownConfig(blocks=1, groups=1, norm="batch"),
        1,
        (10, 25, 50, 100, 200, 300, 600),
    ),
    "drone-detr": _drone_detr_rows(RT_DETR, ESDNetConfig()),
    "drone-detr-nano": _drone_detr_rows(RT_DETR_NANO, ESDNetConfig(width=8, bottlenecks=1)),
}
PRESETS = {
    "rt-detr": RT_DETR,
    "rt-detr-nano": RT_DETR_NANO,
    "drone-detr": ABLATIONS["drone-detr"]["table6-d"],
    "drone-detr-nano": ABLATIONS["drone-detr-nano"]["table6-d"],
    "salience-detr": SALIENCE_DETR,
    "salience-detr-nano": SALIENCE_DETR_NANO,
    "gm-detr": ABLATIONS["gm-detr"]["table4-all"],
    "gm-detr-nano": ABLATIONS["gm-detr-nano"]["table4-all"],
    "fast-detr": FAST_DETR,
}


def named_config(name: str) -> ModelConfig:
    """The config of a preset ("drone-detr") or of one of its rows ("drone-detr:table6-b")."""
    preset, _, row = name.partition(":")
    if preset not in PRESETS:
        raise InputError(f"There is no model {preset!r}; choose from {', '.join(PRESETS)}.")
    if not row:
        return PRESETS[preset]
    rows = ABLATIONS.get(preset, {})
    if row not in rows:
        raise InputError(f"{preset} has no row {row!r}; its rows are: {', '.join(rows) or 'none'}.")
    return rows[row]
