"""What the page says when something is wrong, slow or worth knowing. It names no server path."""

import logging
import re
import time
from dataclasses import dataclass
from html import escape

import gradio as gr

from dronedet_core.errors import InputError

log = logging.getLogger("dronedet_core")

UNEXPECTED = "Something went wrong; the terminal that runs the explorer has the details."

# The folders of an absolute path. They may hold spaces, but a file's suffix or a comma ends it.
_FOLDERS = re.compile(
    r"""(?<![^\s('"])(?:[A-Z]:|\\)?[\\/](?:(?:(?!\.[a-z]\w+[ ,;:]|[,;:] | [\\/])[^\\/])+[\\/])+"""
)
_FIRST_CLASS = re.compile(r"(?:say which with|add) --first-class (\d)(?: or --first-class (\d))?")
_ON_CLICK = """element.addEventListener("click", ({target}) => {
    if (!String(getSelection())) target.closest("[role=alert]")?.setAttribute("hidden", "");
});"""
_UNTIL_THE_NEXT_MOVE = """for (const move of ["click", "input", "keydown"]) {
    document.addEventListener(move, ({target, key}) => {
        if (element.contains(target) || (move === "keydown" && key !== "Enter")) return;
        element.querySelector("[role=alert]")?.remove();
    }, true);
}"""


@dataclass(frozen=True)
class Progress:
    done: float
    total: float
    words: str
    urgent: bool = False  # shown even if another was just shown


def add_notices() -> tuple[gr.HTML, gr.HTML]:
    """One for actions and one for redraws, so that a late redraw cannot wipe an action's error."""
    with gr.Column(elem_id="notice"):
        return (
            gr.HTML(padding=False, js_on_load=_ON_CLICK + _UNTIL_THE_NEXT_MOVE),
            gr.HTML(padding=False, js_on_load=_ON_CLICK),
        )


def for_visitors(words: str) -> str:
    """A sentence that was written for a terminal, without its paths and its flags."""

    def entries(advice: re.Match[str]) -> str:
        endings = " or ".join(f"“classes from {first}”" for first in advice.groups() if first)
        return f"choose its entry with {endings} in the list of models"

    return _FIRST_CLASS.sub(entries, _FOLDERS.sub("", words))


def tell(words: str) -> None:
    """A note that goes away by itself."""
    if words:
        gr.Info(escape(for_visitors(words)), duration=12, title="")


def alert(error: Exception) -> str:
    words = for_visitors(str(error))
    if not isinstance(error, InputError):
        log.error("The explorer met an error:", exc_info=error)
        words = UNEXPECTED
    # The stamp brings back a sentence that was dismissed, if its cause comes again.
    return f'<p role="alert" data-stamp="{time.monotonic_ns()}">{escape(words)}</p>'


def progress_bar(progress: Progress, outdated: bool = False) -> str:
    words = progress.words + " (for the earlier choice)" * outdated
    return (
        f'<p class="working" role="status"><progress value="{progress.done}" '
        f'max="{progress.total}"></progress> {escape(words)}</p>'
    )
