"""Queries: how tokens become queries, and queries become boxes."""

from functools import partial

import gradio as gr

from dronedet_core.analysis.query_choice import QueryPath, centres
from dronedet_core.analysis.steps import Kind, Step, steps
from dronedet_core.plots.crops import data_uri
from dronedet_core.plots.lens import Point
from dronedet_core.plots.painter import Look
from dronedet_core.plots.query_steps import draw_path, draw_step
from dronedet_explorer.controls import switch
from dronedet_explorer.following import follow_click, line, looks, offer, table
from dronedet_explorer.parts import add_panels, add_words, parts_of, sentence
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Shown, Wiring

OPENING = Step(Kind.QUERIES)
MOST_FULL_NAMES = 11  # in a laptop's width

READINGS = {
    Kind.SCORED: "Each cell is a token, and the brighter it is, the higher its score",
    Kind.ROLES: "BBS keeps tokens on an object's boundary as well as at its centre",
    Kind.ENCODER: "Each dot is a token that this layer refines, while all others pass unchanged",
    Kind.RESCORED: "The tokens with the best class scores become the queries",
    Kind.QUERIES: "Each dot is a query, at its own token, and the brighter it is, the surer",
    Kind.DECODER: "After this layer, a query is a box if it reaches the threshold, and else a dot",
}


def add_queries_tab(wiring: Wiring) -> None:
    def draw(now: Now, name: str) -> Shown:
        shown: Shown = {}
        named = _steps(now)
        options = [(_label(step, len(named)), step.name) for step in named.values()]
        step = named[offer(now, shown, stage, options, name, OPENING.name)]
        for panel, path, look in zip(panels, paths, looks(now), strict=True):
            if now.visit.is_stale(panel, look, step):
                view = draw_step(look, step)
                shown |= {panel.picture: view.picture, panel.words: line(view.words)}
                shown[path] = _path(look) if look.side.run.trace else ""
        words = f"{READINGS[step.kind]}; click to follow a query through the layers."
        return shown | {reading: sentence(words, f"{now.subject.frame.name}.")}

    def choose(side: int, now: Now, name: str, spot: Point) -> Go:
        step = _steps(now).get(name, OPENING)
        return follow_click(now, now.comparison.sides[side], panels[side].picture, step, spot)

    with wiring.tab("Queries"):
        with gr.Row(elem_classes="tools"):
            stage = switch("Queries stage", [OPENING.name])
        panels = add_panels("queries", "The tokens or queries of one stage")
        with gr.Row(elem_classes="pair"):
            paths = [add_words(f"queries-path-{letter}", "detail") for letter in "ab"]
        reading = add_words("queries-reading")
        wiring.show(draw, [stage, *parts_of(panels), *paths, reading], [stage])
    for side, panel in enumerate(panels):
        wiring.click(panel.picture, partial(choose, side), [stage])


def _steps(now: Now) -> dict[str, Step]:
    traces = [side.run.trace for side in now.comparison.sides if side.run.trace]
    return {step.name: step for step in steps(traces)}


def _label(step: Step, count: int) -> str:
    """In a long row, only the first layer says whose it is."""
    return str(step.layer + 1) if step.layer and count > MOST_FULL_NAMES else step.name


def _path(look: Look) -> str:
    """The chosen query's score and box, as proposed and after each decoder layer."""
    path, subject = QueryPath.of(look.trace, look.query), look.subject
    several = len(look.trace.proposals.classes) > 1
    sizes = path.boxes[:, 2:] - path.boxes[:, :2]
    digits = int(sizes.max() < 100)
    rows: dict = {
        "Score": [
            (f"{score:.2f}" + f" {name}" * several, score)
            for score, name in zip(path.scores, path.names, strict=True)
        ],
        "Centre": [f"{x:.0f}, {y:.0f}" for x, y in centres(path.boxes)],
        "Size, px": [f"{width:.{digits}f}×{height:.{digits}f}" for width, height in sizes],
    }
    if subject.labelled:
        rows["IoU with label"] = [
            (f"{iou:.2f}", iou) for iou in path.fit(subject.frame.objects.boxes)
        ]
    layers = [f"Layer {layer}" for layer in range(1, len(path.scores))]
    close_up = f'<img src="{data_uri(draw_path(look))}" alt="The query\'s boxes, enlarged">'
    return close_up + table([f"Query {look.query}", "Proposed", *layers], rows)
