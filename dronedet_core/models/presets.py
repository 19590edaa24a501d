"""The named detectors, and the rows of the papers' ablation tables."""

from dronedet_core.errors import InputError
from dronedet_core.models.config import (
    DecoderConfig,
    ESDNetConfig,
    HybridEncoderConfig,
    ModelConfig,
    PeakQueriesConfig,
    ResNetConfig,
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


ABLATIONS = {
    "drone-detr": _drone_detr_rows(RT_DETR, ESDNetConfig()),
    "drone-detr-nano": _drone_detr_rows(RT_DETR_NANO, ESDNetConfig(width=8, bottlenecks=1)),
}
PRESETS = {
    "rt-detr": RT_DETR,
    "rt-detr-nano": RT_DETR_NANO,
    "drone-detr": ABLATIONS["drone-detr"]["table6-d"],
    "drone-detr-nano": ABLATIONS["drone-detr-nano"]["table6-d"],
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
