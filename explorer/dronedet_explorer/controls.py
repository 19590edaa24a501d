"""The choices made once, above the tabs: the image, the matching rule, two models, thresholds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from dronedet_core.analysis.matching import Rule
from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_explorer.shelf import Shelf
from dronedet_explorer.subjects import OPENING_SEED, opening_index, uploaded_subject
from dronedet_explorer.visit import Choices, Comparison, Source, Visit

RULE_NAMES: dict[Rule, str] = {"centre": "centre in box", "iou": "IoU ≥ 0.5"}
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


View = Callable[[Comparison, Visit], Sequence[object]]

# Stepping happens in the browser, so that no quick click is lost on its way to the server.
_STEP = """(source, seed, index) => [
    source == "simulated" ? Math.max(0, seed + {step}) : seed,
    source == "data" ? (index + {step} + {count}) % {count} : index,
]"""
# A slider's box reports half-typed numbers, which Gradio would refuse with a traceback.
_CLAMP = """(visit, source, seed, index, rule, a, forA, b, forB) => {
    const clamp = value => value == null ? null : Math.min(1, Math.max(0, value));
    return [visit, source, seed, index, rule, a, clamp(forA), b, clamp(forB)];
}"""


class Controls:
    """Build inside the page. A tab then calls `show` with its view and the components it fills."""

    def __init__(self, page: gr.Blocks, shelf: Shelf, dataset: Dataset | None) -> None:
        self._page, self._shelf, self._dataset = page, shelf, dataset
        a, b = shelf.opening
        opening = Choices(
            source="data" if dataset else "simulated",
            seed=OPENING_SEED,
            index=opening_index(dataset) if dataset else None,
            rule="centre",
            models=(a, b),
            thresholds=(shelf.detector(a).threshold, shelf.detector(b).threshold),
        )
        # Each visitor starts from a copy of this, and so waits for no model.
        first = Visit()
        with suppress(InputError):  # the page will say it
            first.compare(opening, shelf, dataset)
        self._visit = gr.State(first)
        self._uploads = gr.State(0)  # changes with each upload, even when no control does

        self._add_image_row(opening)
        with gr.Row(elem_id="models"):
            self._sides = [self._add_side(n, opening) for n in range(2)]
        self._notice = gr.HTML(elem_id="notice", padding=False)
        self._rule = gr.Radio(
            [(name, rule) for rule, name in RULE_NAMES.items()],
            value=opening.rule,
            label="Match by",
            container=False,
            elem_id="rule",
        )
        self._wire_image_row()

    def show(self, view: View, outputs: Sequence[Component]) -> None:
        """Fill `outputs` from `view` on opening and after each choice. Problems empty them."""

        def refresh(visit: Visit, *values: Any) -> list[object]:
            source, seed, index, rule, model_a, threshold_a, model_b, threshold_b = values
            models, thresholds = (model_a, model_b), (threshold_a, threshold_b)
            choices = Choices(source, seed, index, rule, models, thresholds)
            try:
                return ["", *view(visit.compare(choices, self._shelf, self._dataset), visit)]
            except InputError as error:
                visit.drawn.clear()
                return [_sentence(error), *[None] * len(outputs)]

        controls: list[Any] = [self._source, self._seed, self._index, self._rule]
        controls += [control for side in self._sides for control in side]
        # One listener for all controls: answers then cannot overtake each other.
        gr.on(
            [self._page.load, self._uploads.change, *(control.change for control in controls)],
            refresh,
            [self._visit, *controls],
            [self._notice, *outputs],
            js=_CLAMP,
            trigger_mode="always_last",
            **(QUIET | {"show_progress": "minimal", "show_progress_on": list(outputs)}),
        )

    def _add_image_row(self, opening: Choices) -> None:
        frames = self._dataset.frames if self._dataset else ()
        sources = [("Simulated", "simulated"), ("Data set", "data"), ("Your image", "upload")]
        with gr.Row(elem_id="images"):
            gr.HTML("<h1>dronedet</h1>", elem_id="brand", padding=False)
            self._source = gr.Radio(
                [source for source in sources if frames or source[1] != "data"],
                value=opening.source,
                label="Source",
                container=False,
                elem_id="source",
            )
            self._seed = gr.Number(
                opening.seed,
                label="Scene number",
                precision=0,
                visible=not frames,
                container=False,
                elem_id="seed",
            )
            self._index = gr.Dropdown(
                [(frame.name, index) for index, frame in enumerate(frames)],
                value=opening.index,
                label="Image",
                visible=bool(frames),
                container=False,
                elem_id="frame",
            )
            self._steps = [gr.Button(word, size="md") for word in ("Previous", "Next")]
            self._upload = gr.UploadButton(
                "Upload an image", size="md", variant="primary", elem_id="upload"
            )

    def _add_side(self, number: int, opening: Choices) -> tuple[gr.Dropdown, gr.Slider]:
        letter = "AB"[number]
        with gr.Row(elem_classes="side"):
            model = gr.Dropdown(
                self._shelf.names,
                value=opening.models[number],
                label=f"Model {letter}",
                filterable=False,
            )
            threshold = gr.Slider(
                0, 1, opening.thresholds[number], step=0.01, label=f"Threshold {letter}", buttons=[]
            )
        model.change(self._own_threshold, model, threshold, trigger_mode="always_last", **QUIET)
        return model, threshold

    def _wire_image_row(self) -> None:
        chosen = [self._seed, self._index]
        count = len(self._dataset.frames) if self._dataset else 1
        for button, step in zip(self._steps, (-1, 1), strict=True):
            script = _STEP.format(step=step, count=count)
            button.click(None, [self._source, *chosen], chosen, js=script, **QUIET)
        self._source.change(
            _controls_for, self._source, chosen + self._steps, trigger_mode="always_last", **QUIET
        )
        self._upload.upload(
            _take_upload,
            [self._upload, self._visit, self._uploads],
            [self._notice, self._source, self._uploads],
            trigger_mode="always_last",
            **QUIET,
        )

    def _own_threshold(self, model: str) -> object:
        try:
            return self._shelf.detector(model).threshold
        except InputError:  # `show` reports it
            return gr.skip()


def _controls_for(source: Source) -> list[object]:
    steps = [gr.update(interactive=source != "upload") for _ in range(2)]
    return [gr.update(visible=source == "simulated"), gr.update(visible=source == "data"), *steps]


def _take_upload(path: str, visit: Visit, uploads: int) -> tuple[str, object, int]:
    try:
        visit.upload = uploaded_subject(Path(path))
    except InputError as error:
        return _sentence(error), gr.skip(), uploads
    return "", "upload", uploads + 1


def _sentence(error: InputError) -> str:
    return f'<p role="alert">{escape(str(error))}</p>'
