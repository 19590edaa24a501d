"""The presets and shipped weights, with what each costs to run."""

import textwrap
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from dronedet_core.inference.checkpoint import read_checkpoint, shipped_weights
from dronedet_core.models.build import build_model, count_parameters
from dronedet_core.models.config import ModelConfig, SalienceQueriesConfig
from dronedet_core.models.presets import ABLATIONS, PRESETS

Catalogue = dict[str, list[dict[str, Any]]]


def count_gflops(config: ModelConfig, classes: int, width: int, height: int) -> float:
    """Twice the multiply-adds in convolutions, matrix products and attention, for one image.

    Norms, activations and bilinear sampling are not counted.
    """
    if isinstance(
        config.queries, SalienceQueriesConfig
    ):  # NMS needs values, and costs nothing here
        config = config.changed({"queries.deduplicate": False})
    with torch.device("meta"):
        model = build_model(config, classes).eval().requires_grad_(False)
        with FlopCounterMode(display=False) as counter:
            model(torch.empty(1, 3, height, width))
    return counter.get_total_flops() / 1e9


def catalogue() -> Catalogue:
    """Presets are measured at one class, on 640 × 640 pixels."""
    presets = [
        {
            "name": name,
            "parameters": count_parameters(config, 1),
            "gflops": round(count_gflops(config, 1, 640, 640), 2),
            "rows": list(ABLATIONS.get(name, {})),
        }
        for name, config in PRESETS.items()
    ]
    weights = []
    for name, path in shipped_weights().items():
        header, _ = read_checkpoint(path)
        classes = [category.name for category in header.classes]
        weights.append({"name": name, "preset": header.preset, "classes": classes})
    return {"presets": presets, "weights": weights}


def catalogue_table(listing: Catalogue) -> str:
    lines = [f"{'Preset':26}{'Parameters':>12}{'GFLOPs':>9}   (one class, 640×640)"]
    lines += [f"{p['name']:26}{p['parameters']:12,}{p['gflops']:9.1f}" for p in listing["presets"]]
    lines += ["", f"{'Shipped weights':26}Classes"]
    lines += [f"{w['name']:26}{', '.join(w['classes'])}" for w in listing["weights"]]
    lines += ["", "Ablation rows, for --model PRESET:ROW"]
    for preset in listing["presets"]:
        rows, name = " ".join(preset["rows"]), f"{preset['name']:26}"
        lines += textwrap.wrap(
            rows, 100, initial_indent=name, subsequent_indent=" " * 26, break_on_hyphens=False
        )
    return "\n".join(lines)
