"""Pictures of a stressed image, and curves of recall against each stress."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.lines import Line2D
from PIL import Image, ImageDraw

from dronedet_core.analysis.comparison import Comparison, Side, Subject
from dronedet_core.analysis.stress import Stress
from dronedet_core.analysis.stress_curves import SCENE_CURVES, Curve
from dronedet_core.plots.bar import INK, captioned, font, shortened
from dronedet_core.plots.charts import DENSITY, SIDE_LINES, chart
from dronedet_core.plots.lens import WHOLE, Layout, Lens, Point
from dronedet_core.plots.overlay import draw_boxes
from dronedet_core.plots.side_by_side import SIDE_COLOURS, draw_side

# In a page's pixels. Eight sets of matplotlib axes would take too long to follow a slider, and
# these need none: the points are evenly spaced, and recall always runs from 0 to 1.
WIDTH, HEIGHT = 1330, 456
_LEGEND, _MARGIN, _GAP, _ABOVE, _BELOW = 26, 62, 26, 32, 54
_GRID, _FAINT = "#374151", "#9CA3AF"
_MARKERS = {"A": "o", "B": "s"}


@dataclass(frozen=True, eq=False)
class SideCurves:
    letter: str
    title: str
    curves: Sequence[Curve]


@dataclass(frozen=True)
class _Panel:
    curve: Curve  # its longest, where a sweep was cancelled
    left: float
    top: float
    right: float
    bottom: float

    @property
    def xs(self) -> np.ndarray:
        count = len(self.curve.values)
        return self.left + (np.arange(count) + 0.5) * (self.right - self.left) / count

    def y(self, recall: np.ndarray | float) -> np.ndarray:
        return self.bottom - np.multiply(recall, self.bottom - self.top)


def describe(stress: Stress) -> str:
    applied = {
        f"distance ×{stress.distance:g}": stress.distance != 1,
        f"blur σ {stress.blur:g} px": stress.blur,
        f"contrast ×{stress.contrast:g}": stress.contrast != 1,
        f"noise σ {stress.noise:g}": stress.noise,
        "inverted": stress.inverted,
    }
    return ", ".join(words for words, on in applied.items() if on) or "no stress"


def draw_stressed(
    comparison: Comparison, side: Side, stress: Stress, lens: Lens = WHOLE
) -> Image.Image:
    return captioned(draw_side(comparison, side, lens), describe(stress))


def draw_unrun(subject: Subject, side: Side, stress: Stress, lens: Lens = WHOLE) -> Image.Image:
    """The stressed image alone, for a side of saved results."""
    picture = draw_boxes(subject.pixels, {}, side.title, subject.dataset.simulated, lens)
    return captioned(picture, f"{describe(stress)} · not run")


def draw_stress_curves(
    sides: Sequence[SideCurves], title: str, simulated: bool = False
) -> Image.Image:
    """Recall as lines, with the false alarms per frame in figures beneath each point."""
    panels = list(_panels(sides, simulated))
    with chart(WIDTH, HEIGHT) as drawn:

        def line(xs: Sequence | np.ndarray, ys: Sequence | np.ndarray, **style: object) -> None:
            points = np.divide(xs, WIDTH), 1 - np.divide(ys, HEIGHT)
            drawn.figure.add_artist(Line2D(*points, **style))  # type: ignore[arg-type]

        for panel in panels:
            levels = panel.y(np.linspace(0, 1, 5)).repeat(3)
            line([panel.left, panel.right, np.nan] * 5, levels, color=_GRID, linewidth=0.7)
        for place, side in enumerate(sides):
            x = 14 + place * WIDTH / 2
            line([x, x + 18, x + 36], [_LEGEND / 2] * 3, markevery=[1], **_style(side.letter))
            for panel, curve in _own(side, panels):
                xs, joined = panel.xs[: len(curve.values)], not isinstance(curve.values[0], str)
                beside = 0 if joined else 8 if side.letter == "B" else -8
                line(xs + beside, panel.y(curve.recall), **_style(side.letter, joined))
        picture = drawn.finish(title, simulated)
    bar = picture.height - round(HEIGHT * DENSITY)
    _write(picture, bar, sides, panels)
    size = picture.width, picture.height - bar
    picture.info["layout"] = Layout((0, 0, WIDTH, HEIGHT), size, picture.width, (0, bar))
    return picture


def point_at(
    sides: Sequence[SideCurves], spot: Point, simulated: bool = False
) -> tuple[str, float | str] | None:
    """The curve's name and the value nearest to a spot that the picture's layout gave."""
    x, y = spot
    for panel in _panels(sides, simulated):
        if panel.left <= x <= panel.right and panel.top - 10 <= y <= panel.bottom + _BELOW:
            return panel.curve.name, panel.curve.values[abs(panel.xs - x).argmin()]
    return None


def _panels(sides: Sequence[SideCurves], simulated: bool) -> Iterator[_Panel]:
    """Curves of simulated scenes have the second row to themselves."""
    longest: dict[str, Curve] = {}
    for curve in (curve for side in sides for curve in side.curves):
        if len(curve.values) >= len(longest.get(curve.name, curve).values):
            longest[curve.name] = curve
    scenes = simulated or longest.keys() & SCENE_CURVES
    rows = [(3, 3, 3, 3, 2), (4, 3, 3)] if scenes else [(1, 1, 1)] * 2
    curves, height = iter(longest.values()), (HEIGHT - _LEGEND) / len(rows)
    for number, shares in enumerate(rows):
        edges = _MARGIN + np.cumsum([0, *shares]) / sum(shares) * (WIDTH - _MARGIN + _GAP / 2)
        top = _LEGEND + number * height
        for left, right, curve in zip(edges[:-1], edges[1:], curves, strict=False):
            yield _Panel(curve, left, top + _ABOVE, right - _GAP, top + height - _BELOW)


def _own(side: SideCurves, panels: list[_Panel]) -> list[tuple[_Panel, Curve]]:
    named = {panel.curve.name: panel for panel in panels}
    return [(named[curve.name], curve) for curve in side.curves]


def _style(letter: str, joined: bool = True) -> dict:
    """B's marks are hollow, so that A's show through where the two agree."""
    return {
        "color": SIDE_COLOURS[letter],
        "linestyle": SIDE_LINES[letter] if joined else "",
        "marker": _MARKERS[letter],
        "markersize": 5 if letter == "A" else 7.5,
        "fillstyle": "full" if letter == "A" else "none",
    }


def _write(
    picture: Image.Image, bar: int, sides: Sequence[SideCurves], panels: list[_Panel]
) -> None:
    draw = ImageDraw.Draw(picture)

    def text(x: float, y: float, words: str, anchor: str, colour: str, size: int = 11) -> None:
        letters = font(round(size * DENSITY))
        words = shortened(words, letters, round((WIDTH / 2 - 70) * DENSITY)) if size > 11 else words
        draw.text((round(x * DENSITY), round(y * DENSITY) + bar), words, colour, letters, anchor)

    for panel in panels:
        curve = panel.curve
        heading = f"New scenes: {curve.axis.lower()}" if curve.name in SCENE_CURVES else curve.axis
        text(panel.left, panel.top - 16, heading, "lm", INK, 12)
        for x, value in zip(panel.xs, curve.values, strict=True):
            shown = value if isinstance(value, str) else f"{value:g}"
            text(x, panel.bottom + 13, shown.replace("formation-", ""), "mm", INK)
        if panel.left == _MARGIN:
            for recall, words in ((0, "0"), (0.5, "50%"), (1, "100%"), (1.125, "recall")):
                text(_MARGIN - 8, float(panel.y(recall)), words, "rm", _FAINT)
    for place, side in enumerate(sides):
        colour, down = SIDE_COLOURS[side.letter], 29 + 14 * place
        text(58 + place * WIDTH / 2, _LEGEND / 2, side.title, "lm", INK, 12)
        for panel, curve in _own(side, panels):
            if panel.left == _MARGIN:
                text(_MARGIN - 8, panel.bottom + down, f"false {side.letter}", "rm", colour)
            for x, false in zip(panel.xs, curve.false_alarms, strict=False):
                text(x, panel.bottom + down, f"{false:g}", "mm", colour)
