"""The choices made once, above the tabs: the image, two models, their thresholds, the view."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import gradio as gr

from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_explorer.notices import add_notices
from dronedet_explorer.shelf import Shelf
from dronedet_explorer.visit import Choices

ZOOMS = (1, 4, 12)


class Controls:
    """Each field of `Choices` has a control of the same name."""

    def __init__(self, shelf: Shelf, opening: Choices) -> None:
        count = len(shelf.source(opening.source).dataset.frames)
        with gr.Row(elem_id="images", elem_classes="tools"):
            gr.HTML("<h1>dronedet</h1>", elem_id="brand", padding=False)
            self.source = menu("Source", shelf.source_names, opening.source)
            self.previous = gr.Button("Previous", size="md")
            self.number = gr.Number(
                opening.number, label="Image number", precision=0, container=False, elem_id="number"
            )
            self.count = gr.HTML(f"of {count}", elem_id="count", padding=False)
            self.next = gr.Button("Next", size="md")
            self.find = gr.Textbox(
                label="Find by name",
                placeholder="Find by name",
                max_lines=1,
                container=False,
                elem_id="find",
            )
            self.polarity = menu(
                "Polarity", [("White-hot", "white-hot"), ("Black-hot", "black-hot")]
            )
            self.sample = gr.Button("Download a real sample", size="md", elem_id="sample")
            self.upload = gr.UploadButton(
                "Upload", file_count="multiple", size="md", variant="primary", elem_id="upload"
            )
        with gr.Row(elem_id="models"):
            self.model_a, self.threshold_a = _side("A", shelf, opening.model_a)
            self.equalise = gr.Button("Equalise false alarms", size="sm", elem_id="equalise")
            self.model_b, self.threshold_b = _side("B", shelf, opening.model_b)
        self.notice, self.redraw_notice = add_notices()
        with gr.Row(elem_id="view", elem_classes="tools"):
            rules = [(f"Match by {RULE_NAMES[rule]}", rule) for rule in ("centre", "iou")]
            self.rule = menu("Rule", rules)
            self.colours = menu("Colours", [("Grey", "grey"), ("Thermal", "thermal")])
            self.zoom = switch(
                "Zoom", [(f"{zoom}×" if zoom > 1 else "Whole", zoom) for zoom in ZOOMS]
            )
        self.tab = gr.Textbox(opening.tab, visible="hidden")

    @property
    def choices(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Choices)}


def menu(label: str, choices: Sequence[Any], value: str | None = None) -> gr.Dropdown:
    """A compact list, whose label is for screen readers: its entries must speak for themselves."""
    return gr.Dropdown(
        choices,
        value=value or _first(choices),
        label=label,
        filterable=False,
        interactive=True,
        container=False,
        elem_id=_id(label),
        elem_classes="menu",
    )


def switch(label: str, choices: Sequence[Any]) -> gr.Radio:
    """A compact row of buttons, of which one is down."""
    return gr.Radio(
        choices,
        value=_first(choices),
        label=label,
        interactive=True,
        container=False,
        elem_id=_id(label),
        elem_classes="switch",
    )


def _first(choices: Sequence[Any]) -> Any:
    return choices[0][1] if isinstance(choices[0], tuple) else choices[0]


def _id(label: str) -> str:
    return label.lower().replace(" ", "-")


def _side(letter: str, shelf: Shelf, name: str) -> tuple[gr.Dropdown, gr.Slider]:
    threshold = shelf.contender(name).threshold
    with gr.Row(elem_classes="side"):
        return (
            gr.Dropdown(shelf.names, value=name, label=f"Model {letter}", filterable=False),
            gr.Slider(0, 1, threshold, step=0.01, label=f"Threshold {letter}", buttons=[]),
        )
