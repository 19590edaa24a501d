"""Studies: lists of models that differ in one thing, named for the papers' tables."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from dronedet_core.errors import InputError
from dronedet_core.models.presets import ABLATIONS, PRESETS, named_config

Size = Literal["nano", "paper"]
Changes = Mapping[str, Any]

# A study's preset, and how the names of its rows begin.
STUDIES = {
    "gm-table4": ("gm-detr", "table4-"),
    "gm-table5": ("gm-detr", "table5-"),
    "gm-table6": ("gm-detr", "table6-"),
    "gm-table7": ("gm-detr", "table7-"),
    "gm-figure8": ("gm-detr", "figure8-"),
    "drone-table5": ("drone-detr", "table5-"),
    "drone-table6": ("drone-detr", "table6-", "baseline-p2"),
}
# The crop recipe has aids that do part of a module's work. These rerun its two rows without one.
UNAIDED = {
    "gm-cas-unaided": ("gm-table4", ("fcaf", "fcaf-cas"), "recipe.dense_supervision"),
    "gm-gre-unaided": ("gm-table4", ("fcaf", "fcaf-gre"), "queries.geometry_bias"),
    "drone-p2-unaided": ("drone-table6", ("a", "baseline-p2"), "queries.local_maxima"),
}
SMALL_PRESETS = "small-presets"  # those that share the crop recipe


@dataclass(frozen=True)
class Row:
    name: str
    model: str  # the same for equal models, whichever table lists them
    changes: Changes
    scored_with: Changes = field(default_factory=dict)  # settings that change after training

    @property
    def scores_name(self) -> str:
        return f"measured{_mark(self.scored_with)}.json"

    def folder_name(self, steps: int, seed: int) -> str:
        """Equal for equal runs, which two studies therefore share."""
        name = f"{self.model.replace(':', '-')}-{steps}-steps-seed-{seed}"
        return name + _mark(self.changes)


@dataclass(frozen=True)
class Study:
    name: str
    rows: tuple[Row, ...]

    def file_stem(self, steps: int) -> str:
        """Its own for other settings, so that no table replaces that of another study."""
        changes = [row.changes for row in self.rows if row.changes]
        return f"{self.name}-{steps}-steps{_mark(changes)}"


def named_study(
    name: str, size: Size = "nano", changes: Changes | None = None, variants: Sequence[Changes] = ()
) -> Study:
    """A paper's table; or a preset, with a row for each of `variants`. All rows get `changes`."""
    changes = dict(changes or {})
    if name in PRESETS and variants:
        rows = [Row(_worded(each), name, changes | dict(each)) for each in [{}, *variants]]
        return Study(name, tuple({row.name: row for row in rows}.values()))
    if name in (*UNAIDED, SMALL_PRESETS) and size != "nano":
        raise InputError(f"{name} is a study of the crop recipe, so it has no paper size.")
    if name == SMALL_PRESETS and not variants:
        small = [preset for preset, config in PRESETS.items() if config.any_size]
        return Study(name, tuple(Row(preset, preset, changes) for preset in small))
    if name in UNAIDED and not variants:
        table, compared, aid = UNAIDED[name]
        unaided = named_study(table, size, changes | {aid: False})
        return Study(name, tuple(row for row in unaided.rows if row.name in compared))
    if name not in STUDIES or variants:
        names = ", ".join([*STUDIES, *UNAIDED, SMALL_PRESETS])
        raise InputError(f"Name a study ({names}), or a preset with one --row or more.")
    preset, *starts = STUDIES[name]
    preset += "-nano" if size == "nano" else ""
    listed = [row for row in ABLATIONS[preset] if row.startswith(tuple(starts))]
    if name == "gm-table7" and size == "nano":  # peak queries have no weights of their own
        counts = [int(row.removeprefix(starts[0])) for row in listed]
        model = _first_name(preset, "table4-all")
        rows = [Row(str(count), model, changes, {"queries.count": count}) for count in counts]
        return Study(f"{name}-{size}", tuple(rows))
    rows = [Row(row.removeprefix(starts[0]), _first_name(preset, row), changes) for row in listed]
    return Study(f"{name}-{size}", tuple(rows))


def _first_name(preset: str, row: str) -> str:
    config = named_config(f"{preset}:{row}")
    return next(f"{preset}:{name}" for name, other in ABLATIONS[preset].items() if other == config)


def _worded(changes: Changes) -> str:
    return " ".join(f"{key}={value}" for key, value in changes.items()) or "as it is"


def _mark(changes: object) -> str:
    digest = hashlib.sha256(json.dumps(changes, sort_keys=True).encode())
    return f"-{digest.hexdigest()[:8]}" if changes else ""
