"""Compare: what each of two models found in one image."""

from collections import Counter
from html import escape

import gradio as gr
from PIL import Image

from dronedet_core.analysis.matching import Rule, match
from dronedet_core.plots.marks import DETECTED, Marked, mark_matches
from dronedet_core.plots.overlay import draw_boxes
from dronedet_explorer.controls import RULE_NAMES, Controls
from dronedet_explorer.subjects import Subject
from dronedet_explorer.visit import Comparison, Side, Visit


def add_compare_tab(controls: Controls) -> None:
    outputs: list[gr.HTML | gr.Image] = []
    with gr.Tab("Compare"):
        with gr.Row(elem_id="pair"):
            for letter in "ab":
                with gr.Column():
                    counts = gr.HTML(elem_id=f"counts-{letter}", padding=False)
                    picture = gr.Image(
                        format="png",
                        alt_text=f"The image with the boxes of model {letter.upper()}",
                        interactive=False,
                        show_label=False,
                        buttons=["fullscreen", "download"],
                        elem_id=f"picture-{letter}",
                        elem_classes="picture",
                    )
                outputs += [counts, picture]
        outputs.append(gr.HTML(elem_id="caption", padding=False))
    controls.show(compare_view, outputs)


def compare_view(comparison: Comparison, visit: Visit) -> list[object]:
    """Counts and a picture for each side, then the caption. An unchanged side is not redrawn."""
    shown: list[object] = []
    for number, side in enumerate(comparison.sides):
        view, state = f"compare {number}", (side, comparison.rule)
        if visit.drawn.get(view) == state:
            shown += [gr.skip(), gr.skip()]
        else:
            shown += _draw_side(comparison.subject, side, comparison.rule)
            visit.drawn[view] = state
    return [*shown, _caption(comparison.subject)]


def _draw_side(subject: Subject, side: Side, rule: Rule) -> tuple[str, Image.Image]:
    found, run = side.found, side.run
    if subject.truth is None:
        marked, basis = {DETECTED: found.boxes}, "no labels to match"
    else:
        matches = match(found, subject.truth, subject.classes, rule)
        marked = mark_matches(found, subject.truth.objects, matches)
        basis = f"by {RULE_NAMES[rule]}" + ("" if matches.by_class else ", any class")
    title = f"{side.model} · {run.parameters / 1e6:.1f} M parameters"
    picture = draw_boxes(subject.pixels, marked, title, subject.simulated)
    picture.encoderinfo = {"compress_level": 1}  # Gradio's default takes longer than drawing
    return _counts(marked, basis, side), picture


def _counts(marked: Marked, basis: str, side: Side) -> str:
    counts = " ".join(
        f'<span class="count" style="border-color: {mark.colour}">'
        f"<b>{len(boxes)}</b> {mark.name}</span>"
        for mark, boxes in marked.items()
    )
    if side.run.ignored_colour:
        basis = "colour ignored: trained on grey · " + basis
    if len(side.found.classes) > 1 and len(side.found):
        tally = Counter(side.found.names).most_common()
        basis += " · " + ", ".join(f"{count} {name}" for name, count in tally)
    return (
        f'<div class="counts">{counts} '
        f'<span class="basis" title="{escape(basis)}">{escape(basis)}</span> '
        f'<span class="time"><b>{side.run.seconds * 1000:.0f}</b> ms per frame</span></div>'
    )


def _caption(subject: Subject) -> str:
    height, width = subject.pixels.shape[:2]
    if subject.truth is None:
        reading = "Each box is a detection that scores its model's threshold or more."
    else:
        reading = "A higher threshold trades false boxes for misses."
    return (
        f"<p><b>{escape(subject.name)}</b>, {width}×{height}. {reading} "
        "Scores of two models are not comparable, so each has a slider.</p>"
    )
