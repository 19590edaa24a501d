"""Two clips that play in step. `gr.Video` cannot, and would copy each file into its cache."""

import json
import secrets
from html import escape
from pathlib import Path
from urllib.parse import quote

import gradio as gr
from gradio.utils import get_upload_folder

from dronedet_core.outputs.paired_clips import PairedClips

_SPEEDS = "".join(f'<option value="{speed}">{speed}× speed</option>' for speed in (1, 0.5, 0.25))


def add_player(elem_id: str) -> gr.HTML:
    """A place for `player`. Its `select` event gives a position in the clip."""
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return gr.HTML(elem_id=elem_id, padding=False, js_on_load=script)


def served_folder() -> Path:
    """A new folder that the page can fetch from, at an address that no other visitor can guess."""
    folder = Path(get_upload_folder(), secrets.token_hex(20))
    folder.mkdir(parents=True)
    return folder


def player(clips: PairedClips) -> str:
    frames = [clips.times.round(4).tolist(), clips.written, len(clips.footage)]
    videos = links = ""
    for letter, path, contender in zip("AB", clips.paths, clips.rendition.contenders, strict=True):
        address = f"gradio_api/file={quote(path.as_posix())}"
        name = escape(f"{Path(clips.footage.name).stem}-{contender.name}.mp4")
        videos += (
            f'<video src="{address}" aria-label="The clip with the boxes of model {letter}" '
            'muted playsinline preload="auto"></video>'
        )
        links += f'<a href="{address}" download="{name}">Save {letter}</a>'
    return (
        f'<div class="player" data-frames="{json.dumps(frames)}">'
        f'<div class="screens">{videos}</div><div class="transport">'
        '<button class="play">Play</button>'
        '<button class="step" data-by="-1" aria-label="One frame back">−1</button>'
        '<button class="step" data-by="1" aria-label="One frame on">+1</button>'
        f'<input class="seek" type="range" max="{len(clips.written) - 1}" value="0" '
        'aria-label="Place in the clip"><span class="at"></span>'
        f'<select class="speed" aria-label="Playing speed">{_SPEEDS}</select>'
        '<button class="enlarge">Full screen</button>'
        f'<button class="send">Inspect this frame</button>{links}</div></div>'
    )
