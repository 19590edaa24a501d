"""How two models trade misses for false alarms, as their thresholds move."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from dronedet_core.analysis.findings import Findings
from dronedet_core.plots.bar import INK, font, shortened
from dronedet_core.plots.charts import SIDE_LINES, Chart, chart
from dronedet_core.plots.error_heading import SIZE, body_size, headed
from dronedet_core.plots.side_by_side import SIDE_COLOURS
from dronedet_core.plots.tables import Size

_CLASS_COLOURS = ("#56B4E9", "#F0E442", "#009E73", "#D55E00", "#BBBBBB")
_SHARES = (-0.02, 1.02)


def draw_precision(findings: Findings, _: Sequence[float] = (), size: Size = SIZE) -> Image.Image:
    """Each side's mean over classes, and thin lines for the commonest classes."""
    pool = findings.sides[0].analysis.pool
    commonest = np.argsort(-np.bincount(pool.objects.labels), kind="stable")
    colours = {pool.classes[n].name: c for n, c in zip(commonest, _CLASS_COLOURS, strict=False)}
    with chart(*body_size(size)) as drawing:
        axes, keys = _axes(drawing, "Recall", "Precision"), {}
        classes: dict[str, object] = {}
        for side in findings.sides:
            for at, curve in enumerate(side.analysis.precision_curves):
                points, style = (curve.recall, curve.precision), _style(side.letter)
                if not at:
                    [keys[side.letter]] = axes.plot(*points, **style, zorder=3)
                elif colour := colours.get(curve.name):
                    [line] = axes.plot(*points, style["linestyle"], color=colour, linewidth=1)
                    classes.setdefault(curve.name, line)
        axes.set_xlim(_SHARES)
        names = [*keys, *(shortened(name, font(12), 90) for name in classes)]
        _legend(axes, [*keys.values(), *classes.values()], names)
        body = drawing.picture()
    note = "thick lines are the mean over classes" if classes else "over all thresholds"
    return headed(body, findings, (), "Precision against recall", note)


def draw_false_alarms(findings: Findings, at: Sequence[float], size: Size = SIZE) -> Image.Image:
    """The scale is logarithmic from one false alarm in the whole set, and linear below."""
    least = 10 ** np.floor(np.log10(1 / len(findings.sides[0].indices)))
    with chart(*body_size(size)) as drawing:
        axes, lines, names = _axes(drawing, "False alarms per frame", "Recall"), [], []
        most = 1.0
        for side, threshold in zip(findings.sides, at, strict=True):
            curve, counts = side.analysis.false_alarm_curve, side.analysis.counts(threshold)
            style, most = _style(side.letter), max(most, curve.false_per_frame[-1])
            lines += axes.step(curve.false_per_frame, curve.recall, where="post", **style)
            _dot(axes, counts.false_per_frame, counts.recall or 0, side.letter)
            names.append(f"{side.letter}: {counts.recall or 0:.0%} at {counts.false_per_frame:.2f}")
        axes.set_xscale("symlog", linthresh=least, linscale=0.5)
        ticks = [0, *10 ** np.arange(np.log10(least), np.log10(most) + 0.01)]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_xlim(-least / 10, most * 1.2)
        axes.minorticks_off()
        _legend(axes, lines, names)
        body = drawing.picture()
    return headed(body, findings, at, "Recall against false alarms", "dots are the thresholds")


def draw_f1(findings: Findings, _: Sequence[float] = (), size: Size = SIZE) -> Image.Image:
    thresholds = np.arange(1, 100) / 100
    with chart(*body_size(size)) as drawing:
        axes, lines, names = _axes(drawing, "Threshold", "F1"), [], []
        for side in findings.sides:
            analysis, best = side.analysis, side.analysis.best_threshold
            hits, false = analysis.matched.counts_at(thresholds)
            f1 = 2 * hits / np.maximum(hits + false + len(analysis.pool.objects), 1)
            lines += axes.plot(thresholds, f1, **_style(side.letter))
            words = "finds nothing" if best is None else f"{f1.max():.2f} at {best:g}"
            names.append(f"{side.letter}: {words}")
            if best is not None:
                _dot(axes, best, f1.max(), side.letter)
        axes.set_xlim(0, 1)
        _legend(axes, lines, names)
        body = drawing.picture()
    return headed(body, findings, (), "F1 against the threshold", "dots are the best F1")


def _axes(drawing: Chart, across: str, up: str) -> Axes:
    """With fixed margins, since a layout engine would double the time."""
    width, height = drawing.figure.get_size_inches() * 100
    axes = drawing.figure.add_axes((54 / width, 44 / height, 1 - 68 / width, 1 - 82 / height))
    axes.set(xlabel=across, ylabel=up, ylim=_SHARES)
    axes.grid()
    return axes


def _style(letter: str) -> dict:
    return {"color": SIDE_COLOURS[letter], "linestyle": SIDE_LINES[letter], "linewidth": 2.2}


def _dot(axes: Axes, x: float, y: float, letter: str) -> None:
    shape = "o" if letter == "A" else "s"
    axes.plot(x, y, shape, color=SIDE_COLOURS[letter], markeredgecolor=INK, markersize=8, zorder=4)


def _legend(axes: Axes, lines: list, names: list[str]) -> None:
    if lines:
        place: dict = {"loc": "lower left", "bbox_to_anchor": (-0.1, 1), "borderaxespad": 0}
        axes.legend(lines, names, ncols=4, fontsize=8, columnspacing=1, labelspacing=0.2, **place)
