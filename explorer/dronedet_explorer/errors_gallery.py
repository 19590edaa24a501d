"""The Errors tab's crops: filtered, worst first, a page at a time."""

from dataclasses import astuple, dataclass
from html import escape
from itertools import groupby

import gradio as gr
from PIL import Image

from dronedet_core.analysis.comparison import Subject
from dronedet_core.analysis.error_kinds import KINDS, MISS
from dronedet_core.analysis.error_list import SIZES, Error, Errors
from dronedet_core.analysis.findings import LOSSES, Findings, Record
from dronedet_core.analysis.inquiry import Question
from dronedet_core.plots.error_crops import draw_error
from dronedet_explorer.controls import menu
from dronedet_explorer.parts import tile
from dronedet_explorer.visit import Now

PAGE = 25
MOST_CACHED = 500  # crops, for each model on each source
ANY_CLASS = [("Any class", "any")]

_WHOSE = {  # the side, and whether the other must be right
    "A's errors": (0, False),
    "B's errors": (1, False),
    "A right, B wrong": (1, True),
    "B right, A wrong": (0, True),
}
_LOSS_WORDS = dict(
    zip(LOSSES, ("no query", "drifted", "neighbour", "poor box", "class", "low score"), strict=True)
)


@dataclass(frozen=True)
class Filters:
    whose: str
    kind: str
    label: str  # a class's place in the data's, or "any"
    size: str


def add_filters() -> list[gr.Dropdown]:
    """One for each field of `Filters`."""
    kinds = [
        ("Misses", "miss"),
        ("False alarms", "false"),
        ("All errors", "any"),
        *((f"Miss: {loss}", loss.value) for loss in LOSSES),
        *((f"False: {kind}", kind) for kind in KINDS if kind != "miss"),
    ]
    with gr.Row(elem_id="errors-filters", elem_classes="tools"):
        return [
            menu("Errors of", list(_WHOSE)),
            menu("Errors by kind", kinds),
            menu("Errors by class", ANY_CLASS),
            menu("Errors by size", [("Any size", "any"), *((size, size) for size in SIZES)]),
        ]


def class_choices(now: Now) -> list[tuple[str, str]]:
    return ANY_CLASS + [(c.name, str(n)) for n, c in enumerate(now.source.dataset.classes)]


def gallery(now: Now, findings: Findings, filters: Filters, page: int, opened: object) -> str:
    """A crop's index is its side, its frame and its `Question`; a page's is its number."""
    side, alone = _WHOSE[filters.whose]
    record = findings.sides[side]
    errors = _filtered(record, findings.errors(side, now.thresholds, alone), filters)
    pages = -(-len(errors) // PAGE)
    first = PAGE * (page := max(min(page, pages - 1), 0))
    shown = errors.select(slice(first, first + PAGE))
    tiles = []
    for error, row, crop in zip(
        shown, shown.objects, _crops(now, record, list(shown)), strict=True
    ):
        index, question = record.indices[error.frame], Question.of(error)
        words, cause = str(error.kind), f"false alarm ({error.kind}), score {error.score:.2f}"
        if error.kind == "miss":
            loss = None if record.losses is None else LOSSES[record.losses[row]]
            words, cause = (_LOSS_WORDS[loss], f"missed ({loss})") if loss else ("miss", "missed")
        more = f"{error.name}, {error.size}: {cause}, in {now.source.dataset.frames[index].name}"
        button = tile(crop, words, [record.letter, index, astuple(question)], more)
        current = '<button aria-current="true"' if (index, question) == opened else "<button"
        tiles.append(button.replace("<button", current, 1))
    place = f"{first + 1:,}–{first + len(shown):,} of " if pages > 1 else ""
    turns = _turn("←", "Worse errors", page - 1, pages) + _turn(
        "→", "Lesser errors", page + 1, pages
    )
    return (
        f'<div class="pager"><span>{place}<b>{len(errors):,}</b> {escape(record.basis)}</span>'
        f"{turns if pages > 1 else ''}</div>"
        f'<div class="tiles">{"".join(tiles) or "<p>No error fits these filters.</p>"}</div>'
    )


def _filtered(record: Record, errors: Errors, filters: Filters) -> Errors:
    names = {str(n): each.name for n, each in enumerate(record.analysis.dataset.classes)}
    kind = next((kind for kind in KINDS if kind == filters.kind), None)
    size = None if filters.size == "any" else filters.size
    errors = errors.where(kind, names.get(filters.label), size)
    if loss := next((loss for loss in LOSSES if loss == filters.kind), None):
        return record.lost_by(errors, loss)
    return errors.select(errors.kinds != MISS) if filters.kind == "false" else errors


def _crops(now: Now, record: Record, errors: list[Error]) -> list[Image.Image]:
    """Only frames with a new crop are read, each once."""
    cache = now.source.results(record.contender).setdefault("crops", {})
    if len(cache) > MOST_CACHED:
        cache.clear()
    crops, colours = {}, now.choices.colours
    for place, same_frame in groupby(sorted(errors, key=lambda e: e.frame), lambda e: e.frame):
        subject = Subject(now.source.dataset, record.indices[place], now.reading)
        for error in same_frame:
            key = subject.index, Question.of(error), now.reading, colours
            crops[error] = cache[key] = cache.get(key) or draw_error(subject, error, 128, colours)
    return [crops[error] for error in errors]


def _turn(sign: str, words: str, page: int, pages: int) -> str:
    state = "" if 0 <= page < pages else " disabled"
    return (
        f'<button class="tile turn" data-index="{page}" aria-label="{words}"{state}>{sign}</button>'
    )
