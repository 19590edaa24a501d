"""Export: the pictures, each side's detections, and a report of the whole comparison."""

from collections.abc import Generator, Sequence
from functools import partial

import gradio as gr

from dronedet_core.analysis.comparison import Contender, Model
from dronedet_core.analysis.survey import Survey
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.outputs.set_detections import cover, write_detections
from dronedet_core.plots.side_by_side import draw_side
from dronedet_explorer.compare_tab import draw_sides
from dronedet_explorer.controls import switch
from dronedet_explorer.downloads import add_saver, file_name, frame_stem, saving
from dronedet_explorer.notices import Progress, tell
from dronedet_explorer.parts import add_panels, add_words, parts_of, sentence
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Job, Shown, Wiring

_TABLES = {"COCO JSON": "json", "CSV": "csv"}


def add_export_tab(wiring: Wiring) -> None:
    def draw(now: Now) -> Shown:
        return draw_sides(now, panels) | {reading: _reading(now)}

    def save_picture(side: int, now: Now) -> Go:
        comparison = now.comparison
        name = _name(now, [now.contenders[side]], frame_stem(now.subject.frame.name))
        with saving(saver, f"{name}.png") as (path, shown):
            draw_side(comparison, comparison.sides[side], now.lens).save(path)
        return Go(shown=shown)

    def save_detections(side: int, suffix: str, now: Now, whole: bool) -> Job:
        contender = now.contenders[side]
        if whole:
            (survey,) = yield from _covered(now, [contender])
            found, of = survey.detections, now.source.name
        else:
            found = {now.subject.index: now.comparison.sides[side].run.detections}
            of = frame_stem(now.subject.frame.name)
        threshold = now.thresholds[side] if suffix == "csv" else SCORING_THRESHOLD
        with saving(saver, f"{_name(now, [contender], of)}.{suffix}") as (path, shown):
            write_detections(path, now.source.dataset, found, threshold)
        return Go(shown=shown)

    def save_report(now: Now) -> Job:
        from dronedet_core.outputs.report import Report

        surveys = yield from _covered(now, now.contenders)
        yield Progress(1, 1, "Drawing the report", urgent=True)
        choices, name = now.choices, _name(now, now.contenders, now.source.name)
        with saving(saver, f"report_{name}.html") as (path, shown):
            Report(now.contenders, surveys, now.thresholds, choices.rule, choices.colours).write(
                path
            )
        return Go(shown=shown)

    with wiring.tab("Export"):
        with gr.Row(elem_id="export-tools", elem_classes="tools"):
            report = gr.Button("Save the report", size="md", variant="primary")
            cancel = gr.Button("Cancel", size="md", visible=False, elem_id="export-cancel")
            status = add_words("export-status", "status")
            saver = add_saver("export-saved")
            whole = switch("Detections of", [("This image", False), ("The whole source", True)])
        panels = add_panels("export", "The picture to save")
        buttons = {}
        with gr.Row(elem_id="export-files"):
            for side, letter in enumerate("AB"):
                with gr.Row(elem_classes="tools"):
                    for kind in ("PNG", *_TABLES):
                        buttons[side, kind] = gr.Button(f"Save {letter} as {kind}", size="md")
        reading = add_words("export-reading")
        wiring.show(draw, [*parts_of(panels), reading])
    wiring.job(report, save_report, status, cancel, outputs=[saver])
    for (side, kind), button in buttons.items():
        if kind in _TABLES:
            work = partial(save_detections, side, _TABLES[kind])
            wiring.job(button, work, status, cancel, [whole], [saver])
        else:
            wiring.act(button.click, partial(save_picture, side), outputs=[saver])


def _covered(now: Now, contenders: Sequence[Contender]) -> Generator[Progress, None, list[Survey]]:
    """Their surveys of the whole source. What any tab or visitor has run is not run again."""
    surveys = [now.source.survey(each, now.reading) for each in contenders]
    total = len(now.source.dataset.frames)
    for done in cover(contenders, surveys):
        yield Progress(done, total, f"Image {done + 1:,} of {total:,}")
    if skipped := {n: why for survey in surveys for n, why in survey.skipped.items()}:
        example = skipped[min(skipped)]
        if len(skipped) == total:
            raise InputError(example)
        tell(f"Images left out: {len(skipped):,}. {example}")
    return surveys


def _name(now: Now, contenders: Sequence[Contender], of: str) -> str:
    """A table has no room for these facts, so its name holds them."""
    sized = (
        f"{each.name} {each.detector.parameter_count / 1e6:.1f}M"
        if isinstance(each, Model)
        else each.name
        for each in contenders
    )
    unsaid = now.source.dataset.simulated and "simulated" not in of.lower()
    return file_name(*sized, of.replace(".json", ""), "simulated" * unsaid)


def _reading(now: Now) -> str:
    total = len(now.source.dataset.frames)
    scope = f"all {total:,} images" if total > 1 else "this image"
    return sentence(
        "CSV holds the boxes at that side's threshold, and JSON all of them, for scoring; the "
        f"report is one file on {scope}, and opens offline.",
        f"{now.subject.frame.name}.",
    )
