"""The pieces that tabs are laid out from."""

import json
from dataclasses import dataclass
from html import escape

import gradio as gr
from PIL import Image

from dronedet_core.plots.crops import data_uri
from dronedet_core.plots.marks import Mark

_ON_TILE_CLICK = """element.addEventListener("click", event => {
    const tile = event.target.closest(".tile");
    if (tile) trigger("select", {index: JSON.parse(tile.dataset.index)});
});"""


@dataclass(frozen=True)
class Panel:
    """One side's line of words, and its picture."""

    words: gr.HTML
    picture: gr.Image


def add_panels(name: str, shows: str) -> list[Panel]:
    """A panel for each side, with ids such as "compare-words-a" and "compare-picture-a"."""
    panels = []
    with gr.Row(elem_classes="pair"):
        for letter in "ab":
            with gr.Column():
                words = add_words(f"{name}-words-{letter}", "line")
                picture = add_picture(
                    f"{name}-picture-{letter}", f"{shows}, for model {letter.upper()}"
                )
            panels.append(Panel(words, picture))
    return panels


def parts_of(panels: list[Panel]) -> list[gr.HTML | gr.Image]:
    return [part for panel in panels for part in (panel.words, panel.picture)]


def add_picture(elem_id: str, shows: str, kind: str = "picture") -> gr.Image:
    return gr.Image(
        format="png",
        alt_text=shows,
        interactive=False,
        show_label=False,
        buttons=["fullscreen", "download"],
        elem_id=elem_id,
        elem_classes=kind,
    )


def add_words(elem_id: str, kind: str = "reading") -> gr.HTML:
    """Escape whatever goes in. "reading" is the style of the sentence on how to read a view."""
    return gr.HTML(elem_id=elem_id, elem_classes=kind, padding=False)


def sentence(words: str, about: str = "") -> str:
    return f"<p><b>{escape(about)}</b> {escape(words)}</p>"


def count(mark: Mark, number: int) -> str:
    style = f"border-color: {mark.colour}"
    return f'<span class="count" style="{style}"><b>{number}</b> {escape(mark.name)}</span>'


def add_tiles(elem_id: str, kind: str) -> gr.HTML:
    """A place for `tile`s. Its `select` event gives the index of the one that was clicked."""
    return gr.HTML(elem_id=elem_id, elem_classes=kind, padding=False, js_on_load=_ON_TILE_CLICK)


def tile(picture: Image.Image, words: str, index: object, more: str = "") -> str:
    """A small picture as a button. `more` shows on pointing at it."""
    return (
        f'<button class="tile" data-index="{escape(json.dumps(index))}" title="{escape(more)}">'
        f'<img src="{data_uri(picture)}" alt=""><span>{escape(words)}</span></button>'
    )
