"""Two models' errors over a data set, as charts. Each names the models, the rule and the frames.

`VIEWS` lists them all. Each is drawn by `draw(findings, thresholds, size)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from dronedet_core.analysis.cures import Cure
from dronedet_core.analysis.error_analysis import Analysis, GroupRecall
from dronedet_core.analysis.error_kinds import KINDS
from dronedet_core.analysis.findings import LOSSES, Findings, Record
from dronedet_core.plots.error_curves import draw_f1, draw_false_alarms, draw_precision
from dronedet_core.plots.error_heading import SIZE, body_size, headed
from dronedet_core.plots.tables import Bar, BarRow, Size, draw_bars, draw_grid

MOST_ROWS, MOST_CONFUSED = 40, 12
Thresholds = Sequence[float]

_KIND_NOTES = {
    "class": "right box, wrong name",
    "place": "right name, poor box",
    "both": "wrong name, poor box",
    "duplicate": "a second box on one",
    "background": "a box on nothing",
    "miss": "no box at all",
}
_SIZE_ROWS = {
    "ir_small": ("up to 9 px", "GM-DETR's small"),
    "ir_medium": ("9 to 16 px", "GM-DETR's medium"),
    "ir_large": ("over 16 px", "GM-DETR's large"),
    "small": ("up to 32 px", "COCO's small"),
    "medium": ("32 to 96 px", "COCO's medium"),
    "large": ("over 96 px", "COCO's large"),
}
_NO_TRACE = Bar(None, "saved results hold boxes alone")


def draw_ap_by_class(findings: Findings, _: Thresholds = (), size: Size = SIZE) -> Image.Image:
    def bar(scores: dict | None) -> Bar:
        if scores is None:
            return Bar(None, "does not know these classes")
        return _ap(scores["AP"], scores["AP50"])

    evaluations = [side.analysis.evaluation for side in findings.sides]
    known = [{each.name: each for each in e.classes if e.by_class} for e in evaluations]
    total = len(findings.sides[0].analysis.pool.objects)
    rows = [BarRow("all classes", _objects(total), [bar(each.scores) for each in evaluations])]
    classes = sorted((known[0] | known[1]).values(), key=lambda each: -each.objects)
    for each in classes:
        scores = [side[each.name].scores if side else None for side in known]
        rows.append(BarRow(each.name, _objects(each.objects), list(map(bar, scores))))
    if len(classes) == 1 and all(known):
        del rows[0]
    note = _ap_name(findings, "AP over IoU 0.5 to 0.95 (AP50 in brackets)")
    return _bars(findings, (), size, "AP by class", rows, note)


def draw_ap_by_size(findings: Findings, _: Thresholds = (), size: Size = SIZE) -> Image.Image:
    scores = [side.analysis.evaluation.scores for side in findings.sides]
    rows = [
        BarRow(*names, [_ap(each[f"AP_{key}"]) for each in scores])
        for key, names in _SIZE_ROWS.items()
    ]
    note = _ap_name(findings, "AP over IoU 0.5 to 0.95")
    return _bars(findings, (), size, "AP by size", rows, note)


def draw_ap_lost(findings: Findings, _: Thresholds = (), size: Size = SIZE) -> Image.Image:
    lost = [side.analysis.ap_lost for side in findings.sides]
    most = max(max(each.values()) for each in lost) or 1
    rows = [
        BarRow(kind, _KIND_NOTES[kind], [Bar(e[kind] / most, f"{100 * e[kind]:.1f}") for e in lost])
        for kind in KINDS
    ]
    note = f"{_ap_name(findings, 'AP50')} won by fixing that kind alone"
    return _bars(findings, (), size, "AP lost to each kind of error", rows, note)


def draw_recall_by_size(findings: Findings, at: Thresholds, size: Size = SIZE) -> Image.Image:
    rows = _recalls(findings, at, Analysis.recall_by_size)
    return _bars(findings, at, size, "Recall by size", rows, "the side of a square of equal area")


def draw_recall_by_contrast(findings: Findings, at: Thresholds, size: Size = SIZE) -> Image.Image:
    rows = _recalls(findings, at, Analysis.recall_by_contrast)
    return _bars(findings, at, size, "Recall by contrast", rows, "signal over the clutter around")


def draw_recall_by_clip(findings: Findings, at: Thresholds, size: Size = SIZE) -> Image.Image:
    clips = _recalls(findings, at, Analysis.recall_by_clip)
    rows = [row for row in clips if row.bars[0].share is not None]
    rows.sort(key=lambda row: sum(bar.share or 0 for bar in row.bars))
    note = (
        "clips with objects, worst first" if rows else "no labels or names divide them into clips"
    )
    return _bars(findings, at, size, "Recall by clip", rows, note)


def draw_confusion(
    findings: Findings, at: Thresholds, size: Size = SIZE, side: int = 0
) -> Image.Image:
    """That of A (0) or B (1). Beyond `MOST_CONFUSED` classes, the rarest are counted together."""
    record = findings.sides[side]
    confusion = record.analysis.confusion(at[side])
    counts, rows = _commonest(confusion.counts, confusion.true_names, confusion.counts.sum(1))
    weights = counts.sum(0)
    if record.analysis.by_class:  # the rows' classes, so that right answers stay on the diagonal
        weights = np.zeros_like(weights)
        weights[: len(confusion.true_names) - 1] = confusion.counts.sum(1)[:-1]
    counts, columns = _commonest(counts.T, confusion.detected_names, weights)
    counts[-1, -1] = -1
    body = draw_grid(
        counts.T, [*rows, "false alarm"], [*columns, "missed"], "true ↓  said →", body_size(size)
    )
    title = f"Confusion matrix of {record.letter}"
    return headed(body, findings, at, title, "shaded by share of the row", [side])


def draw_stages(findings: Findings, at: Thresholds, size: Size = SIZE) -> Image.Image:
    counts = list(map(Record.misses_by_stage, findings.sides, at))
    rows = [
        BarRow(loss, "", [_part(c[loss], sum(c.values())) if c else _NO_TRACE for c in counts])
        for loss in LOSSES
    ]
    title = "Misses by the stage that lost them"
    return _bars(findings, at, size, title, rows, "in the order of the model's stages")


def draw_cures(findings: Findings, at: Thresholds, size: Size = SIZE) -> Image.Image:
    names, columns, tried = [*Cure, "any of these", "none of these"], [], []
    for side, threshold in zip(findings.sides, at, strict=True):
        cured, missed = side.cured(threshold), side.analysis.counts(threshold).missed
        counts = [*cured.by_cure.values(), cured.by_any, cured.tried - cured.by_any]
        column = [_part(count, cured.tried) for count in counts]
        if side.losses is None:
            column = [_NO_TRACE] * len(names)
        elif missed and not cured.tried:
            column = [Bar(None, "not tried yet")] * len(names)
        columns.append(column)
        tried.append(f"{cured.tried:,} of {side.letter}'s {missed:,}")
    rows = [BarRow(name, "", bars) for name, *bars in zip(names, *columns, strict=True)]
    title = "Misses by the cure that recovers them"
    return _bars(findings, at, size, title, rows, f"tried on {' and '.join(tried)} misses")


@dataclass(frozen=True)
class ErrorChart:
    draw: Callable[[Findings, Thresholds, Size], Image.Image]
    follows_thresholds: bool = True


@dataclass(frozen=True)
class ChartView:
    """Charts that are read together."""

    reading: str
    charts: tuple[ErrorChart, ...]


VIEWS = {
    "AP": ChartView(
        "AP, from 0 to 100, sums up all thresholds; the longest bar of AP lost is the kind of "
        "error most worth fixing.",
        tuple(
            ErrorChart(each, False) for each in (draw_ap_by_class, draw_ap_by_size, draw_ap_lost)
        ),
    ),
    "Curves": ChartView(
        "The higher curve is the better model; on the middle chart a dot marks each side's "
        "threshold, and on the last its best F1.",
        (
            ErrorChart(draw_precision, False),
            ErrorChart(draw_false_alarms),
            ErrorChart(draw_f1, False),
        ),
    ),
    "Recall": ChartView(
        "Each bar is the share of a group's objects that is found at that side's threshold; short "
        "bars show where a model is blind.",
        tuple(map(ErrorChart, (draw_recall_by_size, draw_recall_by_contrast, draw_recall_by_clip))),
    ),
    "Confusion": ChartView(
        "Each row is a true class and each column what the model called it; the last row holds "
        "false alarms, and the last column misses.",
        tuple(ErrorChart(partial(draw_confusion, side=side)) for side in (0, 1)),
    ),
    "Causes": ChartView(
        "Each miss counts at the first stage that lost it, and under every cure that finds it; a "
        "cure may also lose other objects or raise false alarms.",
        (ErrorChart(draw_stages), ErrorChart(draw_cures)),
    ),
}


def _bars(
    findings: Findings, at: Thresholds, size: Size, title: str, rows: list[BarRow], note: str
) -> Image.Image:
    if rows[MOST_ROWS:]:
        note += f"; the first {MOST_ROWS} of {len(rows):,} rows"
    return headed(draw_bars(rows[:MOST_ROWS], body_size(size)), findings, at, title, note)


def _recalls(
    findings: Findings, at: Thresholds, group: Callable[[Analysis, float], list[GroupRecall]]
) -> list[BarRow]:
    def bar(each: GroupRecall) -> Bar:
        return Bar(each.recall, "–" if each.recall is None else f"{each.recall:.0%}")

    groups = map(group, (side.analysis for side in findings.sides), at)
    return [
        BarRow(a.name, _objects(a.objects), [bar(a), bar(b)]) for a, b in zip(*groups, strict=True)
    ]


def _commonest(
    counts: np.ndarray, names: Sequence[str], weights: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Join the lightest rows, if there are too many. The last row stays, and loses its name."""
    if len(names) - 1 <= MOST_CONFUSED:
        return counts.copy(), list(names[:-1])
    kept, rest = np.split(np.argsort(-weights[:-1], kind="stable"), [MOST_CONFUSED - 1])
    joined = np.vstack([counts[kept], counts[rest].sum(0), counts[-1]])
    return joined, [*(names[row] for row in kept), f"{len(rest)} others"]


def _ap(value: float | None, ap50: float | None = None) -> Bar:
    if value is None:
        return Bar(None, "no objects")
    return Bar(value, f"{100 * value:.1f}" + ("" if ap50 is None else f" ({100 * ap50:.1f})"))


def _ap_name(findings: Findings, by_iou: str) -> str:
    return by_iou if findings.sides[0].analysis.rule == "iou" else "AP by centre"


def _part(count: int, whole: int) -> Bar:
    return (
        Bar(count / whole, f"{count:,} ({count / whole:.0%})") if whole else Bar(None, "no misses")
    )


def _objects(count: int) -> str:
    return f"{count:,} object{'s' * (count != 1)}"
