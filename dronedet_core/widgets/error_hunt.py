"""One model's errors, close up: their kinds, the threshold between them, and one miss's story."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image

from dronedet_core.analysis.comparison import Subject
from dronedet_core.analysis.evidence import Verdict
from dronedet_core.analysis.findings import Record
from dronedet_core.analysis.inquiry import Answer
from dronedet_core.analysis.why_missed import explain
from dronedet_core.plots.bar import INK, PAPER, title_bar, under
from dronedet_core.plots.charts import DENSITY, chart
from dronedet_core.plots.crops import draw_crop
from dronedet_core.plots.error_crops import draw_error, draw_steps
from dronedet_core.plots.marks import FALSE, FOUND
from dronedet_core.plots.tables import FAINT, TRACK, Sheet

_WIDTH, _GAP, _LINE = 600, 6, 15  # in a page's pixels
_ACROSS = 6  # crops in a strip
_SIDE = round((_WIDTH / _ACROSS - _GAP) * DENSITY)
_BLANK = Image.new("RGB", (_SIDE, _SIDE), TRACK)


def side_by_side(*pictures: Image.Image) -> Image.Image:
    widths = [picture.width for picture in pictures]
    joined = Image.new("RGB", (sum(widths), max(picture.height for picture in pictures)), PAPER)
    for place, picture in enumerate(pictures):
        joined.paste(picture, (sum(widths[:place]), 0))
    return joined


def draw_kinds(record: Record, threshold: float) -> Image.Image:
    """The worst error of each kind. A false alarm is shown even if the threshold would hide it."""
    at_threshold, at_any = record.analysis.errors(threshold), record.analysis.errors(0)
    tiles = []
    for kind, count in at_threshold.counts().items():
        worst = (at_threshold if kind == "miss" else at_any).where(kind).worst(1)
        crop = draw_error(_subject(record, worst[0].frame), worst[0], _SIDE) if worst else _BLANK
        score = f"score {worst[0].score:.2f}" if worst else "no example"
        tiles.append((crop, [f"{kind}: {count:,}", score]))
    return _titled(record, f"Errors at {threshold:g}, and the worst of each kind", _strip(tiles))


def draw_threshold(record: Record, threshold: float) -> Image.Image:
    """All scores, split by the threshold, over the detections that lie just to either side."""
    pool, matched = record.analysis.pool, record.analysis.matched
    counts = record.analysis.counts(threshold)
    with chart(_WIDTH, 200) as drawn:
        axes = drawn.figure.add_axes((0.11, 0.25, 0.86, 0.71))
        edges = np.linspace(0, 1, 51)
        for rows, mark, filled in ((matched.hits, FOUND, True), (matched.false, FALSE, False)):
            heights = np.histogram(pool.scores[rows], edges)[0]
            name = "hits" if filled else "false alarms"
            axes.stairs(heights, edges, fill=filled, color=mark.colour, linewidth=1.5, label=name)
        axes.axvspan(0, threshold, color=PAPER, alpha=0.55, zorder=2)
        axes.axvline(threshold, color=INK, linewidth=1)
        axes.set(xlim=(0, 1), ylim=(0.7, None), yscale="log", xlabel="Score", ylabel="Detections")
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        axes.legend(loc="upper right", ncols=2)
        scores = drawn.picture()

    judged = np.flatnonzero(matched.hits | matched.false)  # best first
    first = max(0, int((pool.scores[judged] >= threshold).sum()) - _ACROSS // 2)
    tiles = []
    for row in judged[first : first + _ACROSS][::-1]:
        box, hit, score = pool.detections.boxes[row], matched.hits[row], pool.scores[row]
        pixels = _subject(record, pool.detections.frames[row]).pixels
        crop = draw_crop(pixels, box, {FOUND if hit else FALSE: box[None]}, _SIDE)
        fate = "kept" if score >= threshold else "dropped"
        tiles.append((crop, ["hit" if hit else "false alarm", f"{score:.3f}, {fate}"]))
    title = f"At {threshold:g}: {counts.found} found, {counts.false} false, {counts.missed} missed"
    return _titled(record, title, under(scores, _strip(tiles)))


def hardest_objects(record: Record, threshold: float) -> list[tuple[Subject, int]]:
    """Each object's frame and row: the misses, worst first, then the finds, weakest first."""
    analysis, objects = record.analysis, record.analysis.pool.objects
    missed, found_at = analysis.errors(threshold).where("miss").objects, analysis.matched.found_at
    order = np.append(missed, np.argsort(found_at)[len(missed) :])
    return [(_subject(record, objects.frames[n]), int(objects.places[n])) for n in order]


def draw_story(record: Record, subject: Subject, row: int, threshold: float) -> Image.Image:
    """One object, then the box of the query that came nearest to it, at each stage."""
    why = explain(record.survey.evidence[subject.index], row, threshold, record.analysis.rule)
    found = why.verdict is Verdict.FOUND
    answer = Answer("found" if found else "missed", "", why.sentence, why.box, why.query, why.steps)
    side = round((_WIDTH / max(4, len(why.steps) + 1) - _GAP) * DENSITY)
    size = "{:.0f}×{:.0f} px".format(*why.size or ())
    words = [["the object", f"{size}, contrast {why.contrast:.1f}"]]
    words += [[step.stage, f"score {step.score:.2f}, IoU {step.iou:.2f}"] for step in why.steps]
    strip = _strip(list(zip(draw_steps(subject.pixels, answer, side), words, strict=True)))

    token = f"Its best token ranks {why.token_rank:,} of {why.token_count:,}"
    if why.encoder_layers:
        token += f"; its tokens last {why.layers_survived} of {why.encoder_layers} encoder layers"
    lines = [*textwrap.wrap(why.sentence, 88), f"{token}."]
    sheet = Sheet(_WIDTH, _LINE * len(lines) + _GAP)
    for number, line in enumerate(lines):
        sheet.write((_GAP, _LINE * (number + 0.5)), line, _WIDTH - _GAP, size=11)
    return _titled(record, f"{subject.frame.name}: {why.verdict}", under(strip, sheet.picture))


def _subject(record: Record, frame: int) -> Subject:
    return Subject(record.survey.dataset, record.indices[frame])


def _strip(tiles: Sequence[tuple[Image.Image, Sequence[str]]]) -> Image.Image:
    """Square crops in a row, each over its lines of words."""
    step = max((crop.width for crop, _ in tiles), default=0) / DENSITY + _GAP
    lines = max((len(words) for _, words in tiles), default=0)
    sheet = Sheet(_WIDTH, round(step + _LINE * lines + _GAP))
    for place, (crop, words) in enumerate(tiles):
        sheet.picture.paste(crop, (round((place * step + _GAP / 2) * DENSITY), 0))
        for number, line in enumerate(words):
            at = (place + 0.5) * step, step + _LINE * (number + 0.4)
            sheet.write(at, line, step, FAINT if number else INK, "mm", size=11)
    return sheet.picture


def _titled(record: Record, title: str, body: Image.Image) -> Image.Image:
    return under(title_bar(body.width, title, record.survey.dataset.simulated, row=36), body)
