"""Files for the browser to save, under names that say what they hold."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import quote

import gradio as gr
from gradio.processing_utils import save_pil_to_cache
from PIL import Image

_MOST_BYTES = 60  # of each part of a name
_ON_NEW_LINK = """let followed;
new MutationObserver(() => {
    const link = element.querySelector("a");
    if (!link || link.dataset.stamp === followed) return;
    followed = link.dataset.stamp;
    link.click();
}).observe(element, {subtree: true, childList: true, attributes: true});"""


def file_name(*parts: str) -> str:
    """Safe on any system and in an address, whatever the parts hold."""
    plain = (re.sub(r"[^\w.]+", "-", part).strip("-.") for part in parts)
    short = (part.encode()[-_MOST_BYTES:].decode(errors="ignore") for part in plain)
    return "_".join(filter(None, short))


def frame_stem(name: str) -> str:
    """ "clips/a.mp4#7" -> "a#7"."""
    return re.sub(r"\.\w+(?=(#\d+)?$)", "", PurePosixPath(name).name)


def add_saver(elem_id: str) -> gr.HTML:
    """A place for the link that `saving` makes. The browser follows each new link once."""
    return gr.HTML(elem_id=elem_id, padding=False, js_on_load=_ON_NEW_LINK)


@contextmanager
def saving(saver: gr.HTML, name: str) -> Iterator[tuple[Path, dict]]:
    """Yield a path to write, and an update that then hands the file to the browser."""
    shown: dict = {}
    with TemporaryDirectory() as folder:
        yield Path(folder, name), shown
        served = Path(saver.move_resource_to_block_cache(Path(folder, name)) or "")
    shown[saver] = (
        f'<p>Saved <a href="gradio_api/file={quote(served.as_posix())}" download="{escape(name)}" '
        f'data-stamp="{time.monotonic_ns()}">{escape(name)}</a></p>'
    )


def named_picture(picture: Image.Image, part: gr.Image, *about: str) -> Path:
    """Gradio would call every picture image.png."""
    whose = picture.info.get("title", "").partition(" · ")[0]
    name = file_name(*about, whose) or "picture"
    return Path(save_pil_to_cache(picture, part.GRADIO_CACHE, name, "png"))
