"""The Errors tab's passes over a source, and the lines that say what they came to."""

import time
from collections.abc import Iterable, Iterator
from html import escape

from dronedet_core.analysis.findings import Findings, Record
from dronedet_core.analysis.survey import carry_on
from dronedet_core.plots.marks import FALSE, FOUND, MISSED
from dronedet_explorer.errors_desk import Desk, surveys_of
from dronedet_explorer.notices import Progress, for_visitors
from dronedet_explorer.parts import count
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Job

MOST_NAMED = 20


def analyse(now: Now) -> Job:
    total = len(now.source.dataset.frames)
    yield from _timed((done, total) for done in carry_on(now.contenders, surveys_of(now)))
    return None


def try_cures(now: Now) -> Job:
    if findings := Desk.of(now).findings(now):
        yield from _timed(findings.try_cures(now.thresholds))
    return None


def start_words(now: Now, findings: Findings | None) -> str:
    """Empty once nothing is left to do."""
    left = max(survey.left for survey in surveys_of(now))
    images = f"{left:,} image{'s' * (left > 1)}"
    return "" if not left else f"Continue: {images} left" if findings else f"Analyse {images}"


def scope(now: Now, findings: Findings | None) -> str:
    """Which images the figures are of, and which could not be read."""
    surveys, words = surveys_of(now), ""
    if findings and any(survey.left for survey in surveys):
        words = (
            f'<span class="partial">Partial result: {findings.scope}, spread over the set</span>'
        )
    elif findings:
        words = f"<span>{findings.scope}{', simulated' * findings.simulated}</span>"
    if skipped := sorted((surveys[0].skipped | surveys[1].skipped).items()):
        frames = now.source.dataset.frames
        names = ", ".join(frames[index].name for index, _ in skipped[:MOST_NAMED])
        reasons = "\n".join(reason for _, reason in skipped[:MOST_NAMED])
        words += (
            f'<span class="skipped" title="{escape(for_visitors(reasons))}">'
            f"Skipped {len(skipped):,} unreadable: {escape(names)}</span>"
        )
    return f"<p>{words}</p>"


def totals(side: Record, threshold: float) -> str:
    counts = side.analysis.counts(threshold)
    marked = {FOUND: counts.found, FALSE: counts.false, MISSED: counts.missed}
    basis = side.basis + ("" if counts.f1 is None else f" · F1 {counts.f1:.2f}")
    return (
        f'<div class="counts"><b>{side.letter}</b> {" ".join(map(count, marked, marked.values()))} '
        f'<span class="basis" title="{escape(basis)}">{escape(basis)}</span></div>'
    )


def _timed(steps: Iterable[tuple[int, int]]) -> Iterator[Progress]:
    start = time.monotonic()
    for taken, (done, total) in enumerate(steps):
        words, spent = f"{done:,} of {total:,}", time.monotonic() - start
        if spent > 2 and taken:
            left = spent / taken * (total - done)
            words += f", {left:.0f} s left" if left < 90 else f", {left / 60:.0f} min left"
        yield Progress(done, total, words)
