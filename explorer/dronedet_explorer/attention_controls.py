"""The Attention tab's own controls. Each view shows a few, filled to fit the two models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import gradio as gr

from dronedet_core.analysis.activation_maps import METHODS, Method, default_layer, layer_names
from dronedet_core.analysis.comparison import Model
from dronedet_core.analysis.steps import depth, head_count
from dronedet_core.inference.trace import Trace
from dronedet_core.plots.attention_maps import gate_names, slot_names
from dronedet_explorer.controls import menu, switch
from dronedet_explorer.following import Options, offer
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Shown

ALL, ONE = "all", "one"


class Topic(StrEnum):
    ENCODER = "Encoder"
    SAMPLING = "Sampling points"
    ACTIVATION = "Activation"
    GATES = "EDF-FAM gates"
    MEMORY = "Memory"


@dataclass(frozen=True)
class Asked:
    """Each field has a control of the same name."""

    topic: Topic
    tokens: str  # ALL or ONE
    detections: str  # ALL or ONE
    method: Method
    layer_a: str  # as `layer_names` gives it
    layer_b: str
    slot: str
    layer: str  # ALL, or a number from 0
    head: str
    gate: str


def add_controls() -> dict[str, Any]:
    """In the order of `Asked`."""
    methods = [(name.replace("GradCAM", "Grad-CAM"), name) for name in METHODS]
    unfilled = ["layer of A", "layer of B", "slot", "layer", "head", "gate"]
    controls = [
        switch("Attention view", [topic.value for topic in Topic]),
        switch("Attention from", [("From all tokens", ALL), ("From the chosen query", ONE)]),
        switch("Attention for", [("All detections", ALL), ("Chosen", ONE)]),
        menu("Attention method", methods),
        *(menu(f"Attention {name}", [("", ALL)]) for name in unfilled),
    ]
    for control in controls[1:]:
        control.visible = "hidden"
    return dict(zip(Asked.__annotations__, controls, strict=True))


def fit_controls(now: Now, shown: Shown, controls: dict[str, Any], asked: Asked) -> Asked:
    """Add the controls' changes to `shown`. Returns what they will then say."""
    menus, held = _menus(now, asked.topic), {}
    for name, (options, usual) in menus.items():
        held[name] = offer(now, shown, controls[name], options, getattr(asked, name), usual)
    fixed = {Topic.ENCODER: ["tokens"], Topic.ACTIVATION: ["detections", "method"]}
    used = {"topic", *fixed.get(asked.topic, []), *menus}
    for name, control in controls.items():
        if now.visit.is_stale((control, "visible"), name in used):
            visible = gr.update(visible=True if name in used else "hidden")
            shown[control] = shown.get(control, {}) | visible
    return replace(asked, **held)  # type: ignore[arg-type]


def _menus(now: Now, topic: Topic) -> dict[str, tuple[Options, str]]:
    """Those that have something to offer: their options, and the usual one."""
    sides, encoder = now.comparison.sides, topic == Topic.ENCODER
    traces = [side.run.trace for side in sides if side.run.trace]

    def numbered(thing: str, count: Callable[[Trace, bool], int]) -> tuple[Options, str]:
        most = max(count(trace, encoder) for trace in traces)
        return [
            (f"All {thing}s", ALL),
            *((f"{thing.title()} {n + 1}", str(n)) for n in range(most)),
        ], ALL

    def named(field: str, names: Callable[[Trace], list[str]]) -> dict[str, tuple[Options, str]]:
        options = list(dict.fromkeys((name, name) for trace in traces for name in names(trace)))
        return {field: (options, options[0][1])} if options else {}

    if topic == Topic.ACTIVATION:
        return {
            f"layer_{side.letter.lower()}": (
                [(f"{side.letter}: {name}", name) for name in layer_names(model.detector)],
                default_layer(model.detector),
            )
            for side in sides
            if isinstance(model := side.contender, Model)
        }
    if topic == Topic.GATES:
        return named("gate", gate_names)
    if topic == Topic.MEMORY:
        slots = named("slot", slot_names)
        return slots and slots | {"layer": numbered("layer", depth)}
    return (
        {"layer": numbered("layer", depth), "head": numbered("head", head_count)} if traces else {}
    )
