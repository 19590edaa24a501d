"""What the buttons above the tabs do."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path

import gradio as gr

from dronedet_core.analysis.comparison import Contender, SavedResults, Subject
from dronedet_core.analysis.findings import Findings
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.data import download
from dronedet_core.data.dataset import spread_indices
from dronedet_core.errors import InputError
from dronedet_explorer.controls import Controls
from dronedet_explorer.notices import Progress, tell
from dronedet_explorer.shelf import renumbered, sample_name, unused_name
from dronedet_explorer.uploads import open_upload
from dronedet_explorer.visit import Now, Visit
from dronedet_explorer.wiring import QUIET, Go, Job, Shown, Wiring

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
    visit, earlier = now.visit, now.visit.sources.get(now.choices.source)
    upload = open_upload(list(map(Path, paths)), visit.shelf.device, earlier)
    shown: Shown = {}
    if source := upload.source:
        name = unused_name(source.name, visit.source_names)
        visit.sources = dict([*visit.sources.items(), (name, source)][-MOST_KEPT:])
        shown[controls.source] = gr.update(choices=visit.source_names, value=name)
        tell(" ".join(f"{_capital(str(note))}." for note in source.dataset.notes))
    if upload.contenders:
        if upload.contenders[2:]:
            tell("Two models are compared at a time, so only the first two were taken.")
        chosen = [now.choices.model_a, now.choices.model_b]
        for side, contender in zip((1, 0), upload.contenders[1::-1], strict=False):
            chosen[side] = _keep(visit, contender, chosen[1 - side])
        for menu, name in zip((controls.model_a, controls.model_b), chosen, strict=True):
            shown[menu] = gr.update(choices=visit.contender_names, value=name)
    return Go(shown=shown)


def _capital(words: str) -> str:
    return words[:1].upper() + words[1:]


def _keep(visit: Visit, contender: Contender, in_use: str) -> str:
    """File a model under a free name, in place of the oldest if there are too many."""
    name = unused_name(contender.name, visit.contender_names)
    if isinstance(contender, SavedResults):
        contender.name = name  # it owns the uploaded file, so a copy will not do
    else:
        contender = replace(contender, name=name)
    visit.uploaded.append({name: contender} | renumbered(name, contender))
    if len(visit.uploaded) > MOST_KEPT:
        visit.uploaded.remove(next(old for old in visit.uploaded if in_use not in old))
    return name


def _download_samples(controls: Controls, now: Now) -> Job:
    """One publisher's failure does not hold back the other's sample."""
    fetched, failures = [], []
    for key, published in download.OPEN_SETS.items():
        try:
            yield from _download(key)
            fetched.append(now.visit.source(sample_name(key)))
        except InputError as error:
            failures.append(error)
        else:
            tell(f"The {key} sample is from {published.credit}. {published.terms}")
    if not fetched:
        raise failures[0]
    tell(" ".join(map(str, failures)))
    menu = gr.update(choices=now.visit.source_names, value=fetched[0].name)
    return Go(shown={controls.source: menu})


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
    surveys = [now.source.survey(each, now.reading) for each in now.contenders]
    for done, index in enumerate(sample):
        yield Progress(done, len(sample), "Counting false alarms")
        subject = Subject(dataset, index, now.reading)
        for contender, survey in zip(now.contenders, surveys, strict=True):
            survey.add(contender, subject)
    findings = Findings.of(now.contenders, surveys, now.choices.rule)
    if findings is None:
        raise InputError("None of the images that were tried can be read.")
    a, b = (side.analysis for side in findings.sides)
    latest = now.visit.choices or now.choices
    aim = attrgetter("basis", "rule", "threshold_a")
    if aim(latest) != aim(now.choices):
        tell("The choices changed meanwhile, so B's threshold is left as it is.")
        return None
    wanted = a.counts(now.thresholds[0]).false_per_frame
    threshold = b.threshold_for(wanted)
    reached = b.counts(threshold).false_per_frame
    tell(
        f"Over {findings.scope}, by {RULE_NAMES[now.choices.rule]}, A raises {wanted:.2f} "
        f"false alarms per frame, and B at {threshold:g} raises {reached:.2f}."
    )
    return Go(shown={controls.threshold_b: threshold})
