"""The query that a visitor follows, in the Queries and Attention tabs alike."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import gradio as gr

from dronedet_core.analysis.comparison import Run, Side
from dronedet_core.analysis.query_choice import best_query, counterpart, place_of, query_at
from dronedet_core.analysis.steps import Step, queries_shown
from dronedet_core.plots.lens import Point
from dronedet_core.plots.painter import Look, query_radius
from dronedet_explorer.errors_desk import Desk
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Shown

Options = list[tuple[str, str]]  # label, value

_KEPT = "Queries"
_SLACK = 2  # pixels around a box, for a spot that another tab gave


@dataclass(frozen=True)
class _Choice:
    """It holds for as long as its run is on show, and its spot is the visitor's."""

    run: weakref.ref[Run]
    query: int
    spot: Point


def looks(now: Now) -> list[Look]:
    """For each side. No slider changes which query it is, since that would run the model again."""
    sides, lens = now.comparison.sides, now.lens
    lead, query = _lead(now, [side for side in sides if side.run.trace])
    if lead is None or lead.run.trace is None:
        return [Look(now.subject, side, lens=lens) for side in sides]
    trace = lead.run.trace
    lens = replace(lens, spot=lens.spot or place_of(trace, query))

    def followed(side: Side) -> int:
        if (named := Desk.of(now).query_named(now, side)) is not None:
            return named
        return counterpart(trace, query, side.run.trace) if side.run.trace else 0

    return [Look(now.subject, side, followed(side), lens) for side in sides]


def follow(now: Now, side: Side, query: int) -> Go:
    trace = side.run.trace
    if trace is None or not 0 <= query < len(trace.query_points):  # the model changed meanwhile
        return Go()
    now.visit.kept[_KEPT] = choice = _Choice(weakref.ref(side.run), query, place_of(trace, query))
    return Go(spot=choice.spot)


def follow_click(now: Now, side: Side, picture: gr.Image, step: Step, spot: Point) -> Go:
    """A click on a picture that shows what `step` shows."""
    trace, layout = side.run.trace, now.visit.layouts.get(picture)
    if trace is None or layout is None:
        return Go(spot=spot)
    reach = query_radius(layout) / layout.factors[0]
    return follow(
        now, side, query_at(trace, spot, reach, *queries_shown(trace, step, side.threshold))
    )


def offer(now: Now, shown: Shown, control: Any, options: Options, value: str, usual: str) -> str:
    """Give a control the options that fit the two models. Returns what it holds."""
    held = value if value in [each for _, each in options] else usual
    if now.visit.is_stale(control, *options) or held != value:
        shown[control] = gr.update(choices=options, value=held)
    return held


def line(words: str) -> str:
    text = escape(words)
    return f'<div class="counts"><span class="basis" title="{text}">{text}</span></div>'


def table(head: Sequence[str], rows: dict[str, Sequence[str | tuple[str, float]]]) -> str:
    """A cell is text, or text over a bar whose length runs from 0 to 1."""

    def cell(content: str | tuple[str, float]) -> str:
        words, share = (content, 0) if isinstance(content, str) else content
        return f'<td style="--share: {share:.0%}" title="{escape(words)}">{escape(words)}</td>'

    top = "".join(f"<th>{escape(words)}</th>" for words in head)
    body = "".join(
        f"<tr><th>{escape(name)}</th>{''.join(map(cell, cells))}</tr>"
        for name, cells in rows.items()
    )
    return f"<table><thead><tr>{top}</tr></thead><tbody>{body}</tbody></table>"


def _lead(now: Now, sides: list[Side]) -> tuple[Side | None, int]:
    """The clicked query; or else the one at another tab's spot; or else the best detection."""
    choice, spot, offered = now.visit.kept.get(_KEPT), now.visit.spot, []
    for side in sides:
        if choice and choice.spot == spot and choice.run() is side.run:
            return side, choice.query
        if trace := side.run.trace:
            found = trace.detections.above(side.contender.threshold)
            query = query_at(trace, spot, _SLACK, found) if spot else best_query(trace)
            offered.append((query not in found.queries, side.letter, side, query))
    return min(offered)[2:] if offered else (None, 0)
