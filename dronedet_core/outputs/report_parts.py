"""The tables and pictures of a report, as plain values for its template."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dronedet_core.analysis.comparison import Comparison
from dronedet_core.analysis.error_kinds import MISS
from dronedet_core.analysis.error_list import Errors
from dronedet_core.analysis.findings import LOSSES, Findings, Record
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.data.images import Pixels
from dronedet_core.plots.crops import data_uri, draw_crop
from dronedet_core.plots.error_charts import VIEWS, draw_cures, draw_recall_by_clip
from dronedet_core.plots.error_heading import SIZE
from dronedet_core.plots.lens import Colours, Lens
from dronedet_core.plots.marks import FALSE, MISSED
from dronedet_core.plots.side_by_side import draw_side, side_marks

MOST_CROPS = 8  # of each side's misses, and of its false alarms
_WIDE = (660, 400)  # for charts that stand two in a row

Table = list[tuple[str, ...]]  # a name, then a cell for each side


@dataclass(frozen=True)
class Figure:
    uri: str
    caption: str
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Group:
    title: str
    figures: list[Figure]
    reading: str = ""


def table(names: Iterable[str], *columns: Iterable[str]) -> Table:
    return list(zip(names, *columns, strict=True))


def scores(findings: Findings, thresholds: Sequence[float]) -> Table:
    def column(side: Record, threshold: float) -> dict[str, str]:
        counts, best = side.analysis.counts(threshold), side.analysis.best_threshold
        by_iou, by_centre = (
            side.survey.analysis(side.indices, rule).evaluation.scores for rule in ("iou", "centre")
        )
        return {
            "Found": f"{counts.found:,}",
            "Missed": f"{counts.missed:,}",
            "False alarms": f"{counts.false:,}",
            "False alarms per frame": f"{counts.false_per_frame:.2f}",
            "Recall, %": _points(counts.recall),
            "Precision, %": _points(counts.precision),
            "F1, %": _points(counts.f1),
            "Threshold with the best F1": "n/a" if best is None else f"{best:g}",
            "AP by centre in box": _points(by_centre["AP"]),
            "AP50, by IoU ≥ 0.5": _points(by_iou["AP50"]),
            "AP, by IoU 0.5 to 0.95": _points(by_iou["AP"]),
        }

    a, b = map(column, findings.sides, thresholds)
    return table(a, a.values(), b.values())


def causes(findings: Findings, thresholds: Sequence[float]) -> Table:
    """Empty if both sides are saved results, which hold no stages."""
    counts = list(map(Record.misses_by_stage, findings.sides, thresholds))
    columns = ([f"{own[loss]:,}" if own else "n/a" for loss in LOSSES] for own in counts)
    return table(map(str.capitalize, LOSSES), *columns) if any(counts) else []


def charts(findings: Findings, thresholds: Sequence[float]) -> list[Group]:
    """Those of the explorer, less any that would be blank."""
    first = findings.sides[0]
    has_content: dict[object, bool] = {
        draw_cures: any(side.survey.cures for side in findings.sides),
        draw_recall_by_clip: bool(first.analysis.recall_by_clip(thresholds[0])),
    }
    groups = []
    for name, view in VIEWS.items():
        draws = [chart.draw for chart in view.charts if has_content.get(chart.draw, True)]
        size = SIZE if len(draws) > 2 else _WIDE
        pictures = (draw(findings, thresholds, size) for draw in draws)
        figures = [Figure(data_uri(each), each.info.get("title", name)) for each in pictures]
        groups.append(Group(name, figures, view.reading))
    return groups


def worst_errors(findings: Findings, thresholds: Sequence[float], colours: Colours) -> list[Group]:
    first = findings.sides[0]
    frames = first.analysis.dataset.frames

    @lru_cache(maxsize=4)
    def pixels(place: int) -> Pixels:
        return frames[place].read(first.survey.reading)

    def figure(side: Record, errors: Errors, at: int) -> Figure:
        error = errors[at]
        box, missed = np.array(error.box), error.kind == "miss"
        crop = draw_crop(
            pixels(error.frame), box, {MISSED if missed else FALSE: box[None]}, 192, colours
        )
        caption = f"{error.kind}, scoring {error.score:.2f}"
        if missed:
            caption = "missed" if side.losses is None else LOSSES[side.losses[errors.objects[at]]]
        size = "{:.0f}×{:.0f} px".format(*box[2:] - box[:2])
        return Figure(data_uri(crop), caption, [f"{error.name}, {size}", frames[error.frame].name])

    groups = []
    for number, side in enumerate(findings.sides):
        errors = findings.errors(number, thresholds)
        for words, rows in (
            ("misses", errors.kinds == MISS),
            ("false alarms", errors.kinds != MISS),
        ):
            own = errors.select(rows)
            figures = [figure(side, own, at) for at in range(min(len(own), MOST_CROPS))]
            share = f"the worst {len(figures)} of " if len(own) > len(figures) else ""
            tally = f"{share}{len(own):,}" if figures else "none"
            groups.append(Group(f"{side.letter}'s {words}: {tally}", figures))
    return groups


def side_by_side(comparison: Comparison, colours: Colours) -> Group:
    figures = []
    for side in comparison.sides:
        picture = draw_side(comparison, side, Lens(colours, longest_side=1400))
        marked, labelled = side_marks(comparison, side), comparison.subject.labelled
        counts = [f"{len(own)} {mark.name}" for mark, own in marked.items() if labelled or len(own)]
        caption = f"{side.letter}: {', '.join(counts) or 'nothing detected'}"
        caption += f" by {RULE_NAMES[comparison.rule]}" * labelled
        figures.append(Figure(data_uri(picture, photograph=True), caption))
    return Group(comparison.subject.frame.name, figures)


def _points(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}"
