"""What the buttons above the tabs do."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path

import gradio as gr

from dronedet_core.analysis.comparison import SavedResults, Subject
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.data import download
from dronedet_core.data.dataset import spread_indices
from dronedet_core.errors import InputError
from dronedet_explorer.controls import Controls
from dronedet_explorer.shelf import sample_name, unused_name
from dronedet_explorer.uploads import open_upload
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import QUIET, Go, Job, Progress, Shown, Wiring

MOST_KEPT = 4  # uploaded sources, and uploaded models, for each visitor
EQUALISING_FRAMES = 40

# Stepping happens in the browser, so that no quick click is lost on its way to the server.
_STEP = """(number, words) => {{
    const count = Number(words.replace(/\\D/g, ""));
    return ((number || 1) - 1 + {step} + count) % count + 1;
}}"""


def wire_controls(wiring: Wiring) -> None:
    controls = wiring.controls
    for button, step in ((controls.previous, -1), (controls.next, 1)):
        shown = [controls.number, controls.count]
        button.click(None, shown, controls.number, js=_STEP.format(step=step), **QUIET)
    wiring.act(controls.source.change, partial(_open_source, controls))
    wiring.act(controls.find.submit, _find, [controls.find])
    wiring.act(controls.model_a.change, partial(_own_threshold, controls.threshold_a, 0))
    wiring.act(controls.model_b.change, partial(_own_threshold, controls.threshold_b, 1))
    wiring.act(controls.upload.upload, partial(_take_upload, controls), [controls.upload])
    wiring.job(controls.sample, partial(_download_samples, controls))
    wiring.job(controls.equalise, partial(_equalise, controls))


def tell(words: str) -> None:
    if words:
        gr.Info(escape(words), duration=12, title="")


def _open_source(controls: Controls, now: Now) -> Go:
    return Go(now.source.opening, shown={controls.count: f"of {len(now.source.dataset.frames)}"})


def _find(now: Now, words: str) -> Go:
    return Go(now.source.find(words, after=(now.choices.number or 0) - 1))


def _own_threshold(slider: gr.Slider, side: int, now: Now) -> Go:
    contender = now.contenders[side]
    if isinstance(contender, SavedResults):
        with suppress(InputError):  # the tab will say why they do not fit this source
            tell(" ".join(contender.read_for(now.source.dataset).notes))
    return Go(shown={slider: contender.threshold})


def _take_upload(controls: Controls, now: Now, paths: list[str]) -> Go:
    visit, shelf = now.visit, now.visit.shelf
    upload = open_upload(
        list(map(Path, paths)), shelf.device, visit.sources.get(now.choices.source)
    )
    shown: Shown = {}
    if source := upload.source:
        name = _keep(visit.sources, source.name, source, shelf.source_names, [])
        shown[controls.source] = gr.update(
            choices=[*visit.sources, *shelf.source_names], value=name
        )
        if source.dataset.notes:
            tell(" ".join(f"{note}." for note in source.dataset.notes))
    if upload.contenders:
        chosen = [now.choices.model_a, now.choices.model_b]
        for side, contender in zip((1, 0), upload.contenders[1::-1], strict=False):
            chosen[side] = _keep(visit.contenders, contender.name, contender, shelf.names, chosen)
        if upload.contenders[2:]:
            tell("Two models are compared at a time, so only the first two were taken.")
        for menu, name in zip((controls.model_a, controls.model_b), chosen, strict=True):
            shown[menu] = gr.update(choices=[*visit.contenders, *shelf.names], value=name)
    return Go(shown=shown)


def _keep(kept: dict, name: str, thing: object, shared: list[str], in_use: list[str]) -> str:
    """File `thing` under a free name, in place of the oldest if there are too many."""
    name = unused_name(name, [*kept, *shared])
    if len(kept) >= MOST_KEPT:
        del kept[next(old for old in kept if old not in in_use)]
    kept[name] = thing
    return name


def _download_samples(controls: Controls, now: Now) -> Job:
    for key in download.OPEN_SETS:
        yield from _download(key)
        tell(f"{download.OPEN_SETS[key].credit} {download.OPEN_SETS[key].terms}")
    names, first = (
        [*now.visit.sources, *now.visit.shelf.source_names],
        next(iter(download.OPEN_SETS)),
    )
    return Go(shown={controls.source: gr.update(choices=names, value=sample_name(first))})


def _download(key: str) -> Iterator[Progress]:
    reports = [download.Progress(0, 0)]
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(download.fetch_sample, key, reports.append)
        while wait([fetching], timeout=0.2).not_done:
            last = reports[-1]
            words = last.waiting or f"Downloading the {key} sample from its publisher"
            yield Progress(last.done, last.total or 1, words)
        fetching.result()


def _equalise(controls: Controls, now: Now) -> Job:
    """B's threshold follows A's."""
    dataset = now.source.dataset
    if not dataset.classes:
        raise InputError("False alarms can be counted only on images with labels.")
    sample = spread_indices(len(dataset.frames), EQUALISING_FRAMES)
    known = [now.source.detections(each, now.reading) for each in now.contenders]
    for done, index in enumerate(sample):
        yield Progress(done, len(sample), "Counting false alarms")
        subject = Subject(dataset, index, now.reading)
        with suppress(InputError):  # an unreadable image says so when it is opened
            for contender, found in zip(now.contenders, known, strict=True):
                if index not in found:
                    found[index] = contender.detect(subject)
    indices = sorted(set(known[0]) & set(known[1]))
    if not indices:
        raise InputError("The two models have no image of this source in common.")
    counted = replace(dataset, frames=[dataset.frames[index] for index in indices])
    a, b = (Analysis([found[n] for n in indices], counted, now.choices.rule) for found in known)
    wanted = a.counts(now.thresholds[0]).false_per_frame
    threshold = b.threshold_for(wanted)
    reached = b.counts(threshold).false_per_frame
    tell(
        f"Over {len(indices)} images, by {RULE_NAMES[now.choices.rule]}, A raises {wanted:.2f} "
        f"false alarms per frame, and B at {threshold:g} raises {reached:.2f}."
    )
    return Go(shown={controls.threshold_b: threshold})
