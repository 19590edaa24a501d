"""How tabs meet the controls: views that redraw, actions that move the controls, and long jobs."""

import json
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import gradio as gr
from PIL import Image

from dronedet_core.plots.lens import Point
from dronedet_explorer.controls import Controls
from dronedet_explorer.downloads import frame_stem, named_picture
from dronedet_explorer.notices import Progress, alert, progress_bar
from dronedet_explorer.visit import Choices, Now, Visit

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
SHARED: dict[str, Any] = QUIET | {"concurrency_limit": 8}  # so that no visitor waits for another
PROGRESS_SECONDS, LIVE_SECONDS = 1.0, 2.0  # the browser draws each update on the models' cores

Shown = dict[Any, Any]  # a component -> its new value; those left out stay as they are

# A slider's box reports half-typed numbers, which Gradio would refuse with a traceback.
_CLAMP = """(...values) => {{
    {first}
    return values.slice(0, {count}).map((value, at) => {{
        const range = {ranges}[at];
        return range && value != null ? Math.min(range[1], Math.max(range[0], value)) : value;
    }});
}}"""
_REDRAWING = 'document.body.classList.{}("redrawing");'  # see page.css


@dataclass(frozen=True)
class Go:
    """What an action changes. The open tab is redrawn afterwards."""

    index: int | None = None  # another frame of the source
    spot: Point | None = None  # in that frame's pixels
    tab: str | None = None
    shown: Shown = field(default_factory=dict)  # values for controls, or for the action's outputs


Job = Generator[Progress, None, Go | None]


@dataclass(frozen=True)
class _View:
    draw: Callable[..., Shown]
    inputs: Sequence[Any]
    outputs: Sequence[Any]


class Wiring:
    """Every callback gets a `Now`, then the values of its own `inputs`.

    An `InputError` becomes a sentence in the page. Any other error is logged, and the page goes on.
    """

    def __init__(self, controls: Controls, opening: Visit) -> None:
        self.controls = controls
        self._state = [gr.State(opening), *controls.choices.values()]
        self._ticks = gr.State(0.0)  # changes after each action, even if no control does
        self._views: dict[str, _View] = {}
        self._open = ""
        self.tabs = gr.Tabs()

    @contextmanager
    def tab(self, name: str) -> Iterator[gr.Tab]:
        self._open = name
        with gr.Tab(name, id=name, elem_id=f"tab-{name.lower().replace(' ', '-')}") as tab:
            yield tab
        tab.select(None, None, self.controls.tab, js=f"() => {json.dumps(name)}", **QUIET)

    def show(
        self, draw: Callable[..., Shown], outputs: Sequence[Any], inputs: Sequence[Any] = ()
    ) -> None:
        """Redraw the tab being built, if it is open, when a control or one of `inputs` changes."""
        self._views[self._open] = _View(draw, inputs, outputs)

    def act(
        self,
        trigger: Any,
        action: Callable[..., Go | None],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        clicked: bool = False,
    ) -> Any:
        """Run `action` on `trigger`. With `clicked`, its last argument is the event's index."""

        def run(event: gr.EventData, *values: Any) -> Shown:
            now, own = self._split(values)
            where = [event.index] if clicked else []
            try:
                return self._go(now, action(now, *own, *where))
            except Exception as error:
                return {self.controls.notice: alert(error)}

        return self._on([trigger], run, inputs, [*self._movable, *outputs], "always_last")

    def click(
        self,
        picture: gr.Image,
        action: Callable[..., Go | None],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
    ) -> None:
        """Run `action` on a click on a `Canvas` picture. Its last argument is the image's spot."""

        def run(now: Now, *values: Any) -> Go | None:
            layout = now.visit.layouts.get(picture)
            spot = layout.spot_at(*values[-1]) if layout else None
            return action(now, *values[:-1], spot) if spot else None

        self.act(picture.select, run, inputs, outputs, clicked=True)

    def job(
        self,
        start: gr.Button,
        work: Callable[..., Job],
        status: gr.HTML | None = None,
        cancel: gr.Button | None = None,
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        live: bool = False,
    ) -> Any:
        """Run `work` on a click, with its progress in `status`. `cancel` shows only meanwhile.

        Cancelled work is closed, and then the tab is redrawn; if `live`, also now and then before.
        """
        status = status or self.controls.notice
        idle: Shown = {status: "", start: gr.update(interactive=True)}
        busy: Shown = {start: gr.update(interactive=False)}
        if cancel:
            idle[cancel], busy[cancel] = gr.update(visible=False), gr.update(visible=True)

        def run(*values: Any) -> Iterator[Shown]:
            now, own = self._split(values)
            steps, shown_at = work(now, *own), -PROGRESS_SECONDS
            drawn_at = time.monotonic()
            now.visit.cancelled.discard(start)
            try:
                while start not in now.visit.cancelled:
                    progress = next(steps)
                    if progress.urgent or time.monotonic() - shown_at > PROGRESS_SECONDS:
                        shown_at = time.monotonic()
                        shown = _fresh(busy) | {status: progress_bar(progress, now.is_outdated)}
                        if live and shown_at - drawn_at > LIVE_SECONDS:
                            drawn_at, shown = shown_at, shown | self._go(now, None)
                        yield shown
                steps.close()
                yield _fresh(idle) | self._go(now, None)
            except StopIteration as end:
                yield _fresh(idle) | self._go(now, end.value)
            except Exception as error:
                yield _fresh(idle) | {self.controls.notice: alert(error)}
            finally:
                steps.close()

        event = self._on([start.click], run, inputs, [*self._movable, *idle, *outputs], "once")
        if cancel:
            cancel.click(lambda visit: visit.cancelled.add(start), self._state[0], **SHARED)
        return event

    def connect(self, page: gr.Blocks) -> None:
        """Call after the last tab. One listener serves all, so no answer overtakes another."""
        views, controls = self._views, self.controls
        inputs = [each for view in views.values() for each in view.inputs]
        outputs = [each for view in views.values() for each in view.outputs]

        def refresh(*values: Any) -> Shown:
            now, own = self._split(values)
            view, value_of = views[now.choices.tab], dict(zip(inputs, own, strict=True))
            try:
                shown = view.draw(now, *map(value_of.get, view.inputs))
            except Exception as error:
                now.visit.drawn.clear()
                media = gr.HTML | gr.Image | gr.Gallery | gr.Video
                emptied = {each: None for each in view.outputs if isinstance(each, media)}
                return emptied | {controls.redraw_notice: alert(error)}
            for part, value in shown.items():
                if isinstance(value, Image.Image):
                    layout = now.visit.layouts[part] = value.info.get("layout")
                    stem = frame_stem(now.visit.frame_name) if layout else ""
                    shown[part] = named_picture(value, part, stem, now.choices.tab.lower())
            return shown | {controls.redraw_notice: ""}

        watched = [self._ticks, *(c for c in controls.choices.values() if c not in self._resetting)]
        triggers = [page.load, *(each.change for each in [*watched, *inputs])]
        shown = [controls.redraw_notice, *outputs]
        redraw = self._on(triggers, refresh, inputs, shown, "always_last", _REDRAWING.format("add"))
        redraw.then(None, js=f"() => {{ {_REDRAWING.format('remove')} }}", **QUIET)

    @property
    def _resetting(self) -> set[Any]:
        """A new source or model first resets its image or threshold, and that action redraws."""
        return {self.controls.source, self.controls.model_a, self.controls.model_b}

    @property
    def _movable(self) -> list[Any]:
        controls = self.controls
        return [controls.notice, controls.count, self.tabs, self._ticks, *controls.choices.values()]

    def _on(
        self,
        triggers: list,
        run: Callable,
        inputs: Sequence,
        outputs: Sequence,
        mode: Any,
        first: str = "",
    ) -> Any:
        sent = [*self._state, *inputs]
        ranges = {n: (c.minimum, c.maximum) for n, c in enumerate(sent) if isinstance(c, gr.Slider)}
        script = _CLAMP.format(ranges=f"({json.dumps(ranges)})", count=len(sent), first=first)
        changed = list(dict.fromkeys(outputs))
        return gr.on(triggers, run, sent, changed, js=script, trigger_mode=mode, **SHARED)

    def _split(self, values: Sequence[Any]) -> tuple[Now, Sequence[Any]]:
        count = len(self._state)
        visit = values[0]
        visit.choices = Choices(*values[1:count])
        return Now(visit, visit.choices), values[count:]

    def _go(self, now: Now, go: Go | None) -> Shown:
        go, controls = go or Go(), self.controls
        shown: Shown = {} if self._resetting & set(go.shown) else {self._ticks: time.perf_counter()}
        if go.index is not None:
            now.visit.subject(now.source, go.index, now.reading)
            shown[controls.number] = go.index + 1
        if go.spot is not None:
            now.visit.spot = go.spot
        if go.tab is not None:
            shown |= {self.tabs: gr.Tabs(selected=go.tab), controls.tab: go.tab}
        return shown | go.shown


def _fresh(shown: Shown) -> Shown:
    """Gradio empties the updates that it is given."""
    return {
        part: dict(value) if isinstance(value, dict) else value for part, value in shown.items()
    }
