"""Attention: where each model looked, and what made its scores."""

import time
from functools import partial
from typing import Any

import gradio as gr

from dronedet_core.analysis.attention import memory_attention
from dronedet_core.analysis.steps import Kind, Step
from dronedet_core.plots.attention_maps import (
    draw_activation,
    draw_encoder,
    draw_gate,
    draw_memory,
    slot_names,
)
from dronedet_core.plots.lens import Point
from dronedet_core.plots.painter import Look, View
from dronedet_core.plots.sampling_points import draw_sampling, magnified
from dronedet_explorer.activations import Activation, Activations, Wish, is_outdated
from dronedet_explorer.attention_controls import ALL, ONE, Asked, Topic, add_controls, fit_controls
from dronedet_explorer.following import follow, follow_click, line, looks, table
from dronedet_explorer.parts import add_panels, add_tiles, add_words, parts_of, sentence, tile
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Shown, Wiring

READINGS = {
    Topic.ENCODER: "The brighter a cell, the more the encoder read from it; click a detection "
    "or a crop to choose its query.",
    Topic.SAMPLING: "Each dot is a place that the chosen query read, magnified: its colour is "
    "the head, and its area the weight.",
    Topic.ACTIVATION: "The brighter a cell, the more it raised the score; click a detection "
    "or a crop to explain it alone.",
    Topic.GATES: "The brighter a gate, the more its level keeps of its own map, and the less of "
    "its neighbour's (↓ top-down, ↑ bottom-up).",
    Topic.MEMORY: "Each dot is a query, and the brighter it is, the more of its self-attention "
    "goes to this slot; click to choose one.",
}
FROM_QUERY = "Large dots, or bright cells, are what the chosen query's token read the most."
GRAD_CAM = "Grad-CAM averages the gradient over the image, so it cannot tell like objects apart."
WORKING = '<p class="working" role="status"><progress></progress> Running the model</p>'


def add_attention_tab(wiring: Wiring) -> None:
    def draw(now: Now, *values: Any) -> Shown:
        shown: Shown = {}
        asked = fit_controls(now, shown, controls, Asked(*values))
        maps, outdated, pair = _activations(now), False, _looks(now, asked)
        maps.wanted = []
        for panel, strip, look in zip(panels, strips, pair, strict=True):
            wish = _wish(look, asked)
            made = maps.get(look, wish) if wish else None
            outdated |= bool(wish and made and is_outdated(look, wish, made))
            if now.visit.is_stale(panel, look, asked, made):
                view = _explain(look, wish, made) if wish else _draw(look, asked)
                shown[panel.picture] = view.picture
                shown[panel.words] = WORKING if wish and not made else line(view.words)
                shown[strip] = _memory(look) if asked.topic == Topic.MEMORY else _tiles(view)
        if maps.wanted:
            shown[waiting] = time.perf_counter()
        if now.visit.is_stale(update, outdated):
            shown[update] = gr.update(visible=outdated)
        return shown | {reading: sentence(_reading(asked), f"{now.subject.frame.name}.")}

    def alone(topic: Topic, go: Go) -> Go:
        """Whoever clicks a detection on an activation map wants that one explained."""
        chosen = {controls["detections"]: ONE} if topic == Topic.ACTIVATION else {}
        return Go(spot=go.spot, shown=chosen)

    def choose(side: int, now: Now, topic: Topic, spot: Point) -> Go:
        step = Step(Kind.QUERIES if topic == Topic.MEMORY else Kind.SCORED)  # with dots, or without
        picture = panels[side].picture
        return alone(topic, follow_click(now, now.comparison.sides[side], picture, step, spot))

    def pick(side: int, now: Now, topic: Topic, layer: str, head: str, choice: list) -> Go:
        kind, value = choice
        if kind == "query":
            return alone(topic, follow(now, now.comparison.sides[side], value))
        again = {"layer": layer, "head": head}.get(kind) == str(value)
        return Go(shown={controls[kind]: ALL if again else str(value)})

    def forget(now: Now) -> None:
        for look in looks(now):
            _activations(now).forget_outdated(look)

    with wiring.tab("Attention"):
        with gr.Row(elem_classes="tools"):
            controls = add_controls()
            update = gr.Button(
                "Update", variant="primary", size="sm", visible=False, elem_id="attention-update"
            )
        panels = add_panels("attention", "Where the model looked")
        with gr.Row(elem_classes="pair"):
            strips = [add_tiles(f"attention-detail-{letter}", "detail") for letter in "ab"]
        reading, waiting = add_words("attention-reading"), gr.State(0.0)
        own = list(controls.values())
        wiring.show(draw, [*own, update, waiting, *parts_of(panels), *strips, reading], own)
    read = [controls[name] for name in ("topic", "layer", "head")]
    for side, (panel, strip) in enumerate(zip(panels, strips, strict=True)):
        wiring.click(panel.picture, partial(choose, side), read[:1], own)
        wiring.act(strip.select, partial(pick, side), read, own, clicked=True)
    # Drawing only asks for a map, so that the page can say that the model is running.
    wiring.act(waiting.change, lambda now: _activations(now).make())
    wiring.act(update.click, forget)


def _from_query(asked: Asked) -> bool:
    return asked.topic == Topic.ENCODER and asked.tokens == ONE


def _shows_points(look: Look, asked: Asked) -> bool:
    trace = look.side.run.trace
    return bool(
        trace and (asked.topic == Topic.SAMPLING or (_from_query(asked) and trace.filtered))
    )


def _looks(now: Now, asked: Asked) -> list[Look]:
    pair = looks(now)
    with_points = [look for look in pair if _shows_points(look, asked)]
    closer = iter(magnified(with_points, asked.topic == Topic.ENCODER))
    return [next(closer) if look in with_points else look for look in pair]


def _reading(asked: Asked) -> str:
    if asked.topic == Topic.ACTIVATION and asked.method == "GradCAM":
        return GRAD_CAM
    return FROM_QUERY if _from_query(asked) else READINGS[asked.topic]


def _activations(now: Now) -> Activations:
    return now.visit.kept.setdefault("Attention", Activations())


def _wish(look: Look, asked: Asked) -> Wish | None:
    if asked.topic != Topic.ACTIVATION or look.side.run.trace is None:
        return None
    layer = asked.layer_a if look.side.letter == "A" else asked.layer_b
    return Wish(asked.method, layer, None if asked.detections == ALL else look.query)


def _explain(look: Look, wish: Wish, made: Activation | None) -> View:
    if made is None:
        return look.lacking(f"{wish.method} at {wish.layer}", "Running the model…")
    view = draw_activation(look, made.cells, made.detections if wish.query is None else None)
    if not is_outdated(look, wish, made):
        return view
    words = f"This map is for the threshold {made.threshold:g}; Update runs the model again"
    return View(view.picture, words, view.thumbnails)


def _draw(look: Look, asked: Asked) -> View:
    layer, head = (None if each == ALL else int(each) for each in (asked.layer, asked.head))
    match asked.topic:
        case Topic.ENCODER:
            return draw_encoder(look, layer, head, asked.tokens == ONE)
        case Topic.SAMPLING:
            return draw_sampling(look, layer, head)
        case Topic.GATES:
            return draw_gate(look, asked.gate)
        case Topic.MEMORY:
            return draw_memory(look, asked.slot, layer)
    return look.lacking(asked.topic)


def _tiles(view: View) -> str:
    tiles = (
        f'<span aria-current="{str(each.current).lower()}">'
        f"{tile(each.picture, each.words, each.choice, each.more)}</span>"
        for each in view.thumbnails
    )
    return f'<div class="tiles">{"".join(tiles)}</div>'


def _memory(look: Look) -> str:
    memory = memory_attention(look.trace, look.query) if look.side.run.trace else None
    if memory is None:
        return ""
    rest = (1 - memory.shares.sum(1)).clip(0)
    shares = zip([*slot_names(look.trace), "The queries"], [*memory.shares.T, rest], strict=True)
    layers = [f"Layer {layer + 1}" for layer in range(len(rest))]
    rows: dict = {name: [(f"{share:.1%}", share) for share in row] for name, row in shares}
    return table([f"Query {look.query}", *layers], rows)
