"""Stress: what blur, noise, contrast, distance and polarity do to each model."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Any

import gradio as gr

from dronedet_core.analysis.comparison import Comparison, Model, Side, Subject
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.analysis.stress import Stress
from dronedet_core.analysis.stress_comparison import Stressed, as_seen
from dronedet_core.analysis.stress_curves import SCENE_CURVES, Sweep, sweep_scenes, sweep_stress
from dronedet_core.errors import InputError
from dronedet_core.plots.lens import Point
from dronedet_explorer.controls import ZOOMS, switch
from dronedet_explorer.counts import counts
from dronedet_explorer.notices import Progress
from dronedet_explorer.parts import add_panels, add_picture, add_words, parts_of, sentence
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Job, Shown, Wiring

if TYPE_CHECKING:
    from dronedet_core.plots.stress_charts import SideCurves

CLEAN = Stress()
_SLIDERS = {  # a field of `Stress`: its label, least, most and step
    "blur": ("Blur (σ, pixels)", 0, 8, 0.1),
    "noise": ("Noise (σ, levels)", 0, 64, 1),
    "contrast": ("Contrast (×)", 0, 2, 0.01),
    "distance": ("Distance (×)", 1, 8, 0.1),
}
_NOT_RERUN = "Saved results cannot be run again on a changed image."


@dataclass
class _Kept:
    """What a visitor has found out about the one image."""

    subject: Subject
    stressed: Stressed | None = None
    sweeps: dict[Model, Sweep] = field(default_factory=dict)
    curves: dict[str, tuple[object, "SideCurves"]] = field(default_factory=dict)  # by side


def add_stress_tab(wiring: Wiring) -> None:
    def draw(now: Now, view: str, *values: Any) -> Shown:
        given = zip(knobs, values, strict=True)
        stress = CLEAN.changed({name: value for name, value in given if value is not None})
        return draw_images(now, stress) if view == "Image" else draw_curves(now)

    def draw_images(now: Now, stress: Stress) -> Shown:
        from dronedet_core.plots.stress_charts import draw_stressed, draw_unrun

        kept, lens = _kept(now), now.lens
        if kept.stressed is None or kept.stressed.stress != stress:
            kept.stressed = Stressed(now.subject, stress)
        stressed, shown = kept.stressed, Shown()
        comparison = stressed.comparison(now.comparison)
        lens = replace(lens, spot=lens.spot and stressed.moved(lens.spot))
        sides = {side.letter: side for side in comparison.sides}
        for panel, clean in zip(panels, now.comparison.sides, strict=True):
            side = sides.get(clean.letter)
            if not now.visit.is_stale(panel, clean, comparison.subject, comparison.rule, lens):
                continue
            if side:
                shown[panel.words] = counts(comparison, side)
                shown[panel.picture] = draw_stressed(comparison, side, stress, lens)
            else:
                shown[panel.words] = f'<div class="counts">{_NOT_RERUN}</div>'
                shown[panel.picture] = draw_unrun(comparison.subject, clean, stress, lens)
        words = "Each model runs again on the changed image; click it to magnify a spot."
        if stress.distance > 1:
            words = "Distance shrinks the scene, and boxes in the filling around it are ignored."
        return shown | {reading: sentence(words, _without_stress(now.comparison))}

    def draw_curves(now: Now) -> Shown:
        from dronedet_core.plots.stress_charts import draw_stress_curves

        sides, rule = _curves(now), now.choices.rule
        shown: Shown = {reading: _about_curves(now)}
        if now.visit.is_stale(chart, now.subject, rule, *sides):
            title = f"Recall under stress, by {RULE_NAMES[rule]} · {now.subject.frame.name}"
            title += "" if now.subject.labelled else " · against each model's own clean detections"
            simulated = now.source.dataset.simulated
            shown[chart] = draw_stress_curves(sides, title, simulated) if sides else None
        return shown

    def magnify(now: Now, spot: Point) -> Go:
        stressed, zoom = _kept(now).stressed, max(now.choices.zoom, ZOOMS[1])
        spot = stressed.moved(spot, back=True) if stressed else spot
        return Go(spot=spot, shown={wiring.controls.zoom: zoom})

    def set_to(stress: Stress) -> Go:
        return Go(shown={knob: getattr(stress, name) for name, knob in knobs.items()})

    def show_point(now: Now, spot: Point) -> Go | None:
        from dronedet_core.plots.stress_charts import point_at

        point = point_at(_curves(now), spot, now.source.dataset.simulated)
        if point is None or point[0] in SCENE_CURVES:
            return None
        name, value = ("inverted", point[1] == "inverted") if point[0] == "polarity" else point
        return Go(shown=set_to(CLEAN.changed({name: value})).shown | {view: "Image"})

    with wiring.tab("Stress"):
        with gr.Row(elem_id="stress-tools", elem_classes="tools"):
            view = switch("Stress view", ["Image", "Curves"])
            knobs: dict[str, Any] = {
                name: gr.Slider(
                    least, most, getattr(CLEAN, name), step=step, label=label, buttons=[],
                    elem_classes="knob",
                )
                for name, (label, least, most, step) in _SLIDERS.items()
            }  # fmt: skip
            knobs["inverted"] = gr.Checkbox(
                label="Invert polarity", container=False, elem_classes="knob-box"
            )
            reset = gr.Button("Reset", size="md", elem_classes="knob-box")
            start = gr.Button("Draw curves", size="md", variant="primary", elem_id="stress-start")
            cancel = gr.Button("Cancel", size="md", visible=False, elem_id="stress-cancel")
            status = add_words("stress-status", "status")
        panels = add_panels("stress", "The stressed image with its boxes")
        chart = add_picture("stress-curves", "Recall against each stress, for both models")
        reading = add_words("stress-reading")
        wiring.show(draw, [*parts_of(panels), chart, reading], [view, *knobs.values()])
    for panel in panels:
        wiring.click(panel.picture, magnify)
    wiring.click(chart, show_point, outputs=[view, *knobs.values()])
    wiring.act(reset.click, lambda _: set_to(CLEAN), outputs=list(knobs.values()))
    start.click(None, None, view, js="() => 'Curves'", api_visibility="private")
    wiring.job(start, _sweep, status, cancel, live=True)


def _kept(now: Now) -> _Kept:
    kept = now.visit.kept.get("Stress")
    if kept is None or kept.subject is not now.subject:
        kept = now.visit.kept["Stress"] = _Kept(now.subject)
    return kept


def _models(now: Now) -> list[Model]:
    return [each for each in dict.fromkeys(now.contenders) if isinstance(each, Model)]


def _sweep(now: Now) -> Job:
    """The models take turns, so that a cancelled job has drawn as much of one as of the other."""
    if not (models := _models(now)):
        raise InputError(f"{_NOT_RERUN} Choose a model for A or B.")
    kept, dataset = _kept(now), now.source.dataset
    frame, classes = as_seen(now.subject), dataset.classes or None
    kept.sweeps = {model: kept.sweeps[model] for model in models if model in kept.sweeps}
    yield Progress(0, 1, "Stressing this image")
    wanted = [model for model in models if not _is_whole(kept.sweeps.get(model))]
    for sweeps in zip(*(sweep_stress(m.detector, frame, classes) for m in wanted), strict=True):
        kept.sweeps.update(zip(wanted, sweeps, strict=True))
        yield Progress(sweeps[0].done, sweeps[0].total, "Stressing this image")
    # The new scenes do not depend on the image, so every visitor and image shares them.
    wanted = [m for m in models if dataset.simulated and not _is_whole(_scenes(now, m))]
    for sweeps in zip(*(sweep_scenes(model.detector) for model in wanted), strict=True):
        for model, sweep in zip(wanted, sweeps, strict=True):
            if (known := _scenes(now, model)) is None or known.done < sweep.done:
                now.source.results(model)["scenes"] = sweep
        yield Progress(sweeps[0].done, sweeps[0].total, "Simulating other swarms")
    return None


def _scenes(now: Now, model: Model) -> Sweep | None:
    return now.source.results(model).get("scenes")


def _is_whole(sweep: Sweep | None) -> bool:
    return sweep is not None and sweep.done == sweep.total


def _sweeps(now: Now, model: object) -> list[Sweep]:
    if not isinstance(model, Model) or not (own := _kept(now).sweeps.get(model)):
        return []
    scenes = _scenes(now, model)
    return [own, scenes] if scenes and _is_whole(own) else [own]


def _curves(now: Now) -> list["SideCurves"]:
    """A side is matched again only when its own threshold, or what is known, has changed."""
    from dronedet_core.plots.stress_charts import SideCurves

    kept, rule, sides = _kept(now), now.choices.rule, []
    for letter, model, threshold in zip("AB", now.contenders, now.thresholds, strict=True):
        if sweeps := _sweeps(now, model):
            state = model, threshold, rule, [sweep.done for sweep in sweeps]
            if kept.curves.get(letter, [None])[0] != state:
                curves = [curve for sweep in sweeps for curve in sweep.curves(threshold, rule)]
                title = f"{letter}: {model.title} · threshold {threshold:g}"
                kept.curves[letter] = state, SideCurves(letter, title, curves)
            sides.append(kept.curves[letter][1])
    return sides


def _without_stress(clean: Comparison) -> str:
    def found(side: Side) -> str:
        if matches := clean.matches(side):
            return f"{side.letter} finds {matches.found.sum()} with {matches.false.sum()} false"
        return f"{side.letter} detects {len(side.found)}"

    rule = f", by {RULE_NAMES[clean.rule]}" * clean.subject.labelled
    return f"Without stress, {', and '.join(map(found, clean.sides))}{rule}."


def _about_curves(now: Now) -> str:
    models = _models(now)
    sweeps = [sweep for model in models for sweep in _sweeps(now, model)]
    saved = "" if all(isinstance(each, Model) for each in now.contenders) else f" {_NOT_RERUN}"
    if not sweeps:
        words = "Press Draw curves to run both models on this image under each stress in turn."
        return f'<p class="invitation">{escape(words + saved)}</p>'
    words = (
        "Higher is better, and the figures beneath are false alarms per frame; "
        "click a point to see this image under that stress."
    )
    if not now.subject.labelled:
        basis = sweeps[0].reference
    elif objects := len(now.subject.frame.objects):
        basis = f"Recall is of this image's {objects} labelled object{'s' * (objects > 1)}."
    else:
        basis = "This image has nothing to find, so it has false alarms but no recall."
    if sum(map(_is_whole, sweeps)) < len(models) * (1 + now.source.dataset.simulated):
        basis = f"Unfinished. {basis}"
    return sentence(words + saved, basis)
