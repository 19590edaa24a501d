"""Compare: what each of two models found in one image."""

from collections import Counter

from dronedet_core.analysis.comparison import Comparison
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.plots.lens import Colours, Point
from dronedet_core.plots.side_by_side import (
    OUTCOME_MARKS,
    disagreements_first,
    draw_paired,
    draw_side,
)
from dronedet_explorer.controls import ZOOMS
from dronedet_explorer.counts import counts
from dronedet_explorer.parts import (
    Panel,
    add_panels,
    add_tiles,
    add_words,
    count,
    parts_of,
    sentence,
    tile,
)
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Shown, Wiring

MOST_CROPS = 80


def add_compare_tab(wiring: Wiring) -> None:
    def draw(now: Now) -> Shown:
        comparison, lens, shown = now.comparison, now.lens, draw_sides(now, panels)
        if now.visit.is_stale(strip, comparison, lens.colours):
            shown[strip] = _strip(comparison, lens.colours)
        return shown | {reading: _reading(now)}

    def magnify(now: Now, spot: Point) -> Go:
        zoom = max(now.choices.zoom, ZOOMS[1])
        return Go(spot=(spot[0], spot[1]), shown={wiring.controls.zoom: zoom})

    with wiring.tab("Compare"):
        panels = add_panels("compare", "The image with its boxes")
        strip = add_tiles("strip", "strip")
        reading = add_words("compare-reading")
        wiring.show(draw, [*parts_of(panels), strip, reading])
    for panel in panels:
        wiring.click(panel.picture, magnify)
    wiring.act(strip.select, magnify, clicked=True)


def draw_sides(now: Now, panels: list[Panel]) -> Shown:
    """Each side's counts and boxes, if they have changed."""
    comparison, lens = now.comparison, now.lens
    shown: Shown = {}
    for panel, side in zip(panels, comparison.sides, strict=True):
        if now.visit.is_stale(panel, side, comparison.subject, comparison.rule, lens):
            shown[panel.words] = counts(comparison, side)
            shown[panel.picture] = draw_side(comparison, side, lens)
    return shown


def _strip(comparison: Comparison, colours: Colours) -> str:
    paired = disagreements_first(comparison)
    tally = Counter(each.outcome for each in paired)
    key = "".join(
        count(mark, tally[outcome])
        for outcome, mark in OUTCOME_MARKS.items()
        if comparison.subject.labelled or outcome != "neither"
    )
    key += f"<small>by {RULE_NAMES[comparison.rule]}</small>"
    tiles = []
    for each in paired[:MOST_CROPS]:
        left, top, right, bottom = each.box
        scores = [
            f"{side} {score:.2f}" for side, score in zip("AB", each.scores, strict=True) if score
        ]
        more = ", ".join([f"{each.name}, {right - left:.0f}×{bottom - top:.0f} px", *scores])
        crop = draw_paired(comparison, each, 128, colours)
        tiles.append(tile(crop, each.outcome, [(left + right) / 2, (top + bottom) / 2], more))
    rest = f"<p>and {len(paired) - MOST_CROPS} more</p>" if paired[MOST_CROPS:] else ""
    return f'<div class="key">{key}</div><div class="tiles">{"".join(tiles)}{rest}</div>'


def _reading(now: Now) -> str:
    frame = now.subject.frame
    words = "Each box is a detection at its model's threshold or above"
    if now.subject.labelled:
        words = "A higher threshold trades false boxes for misses"
    return sentence(
        f"{words}; click a picture or a crop to magnify that spot in both.",
        f"{frame.name}, {frame.width}×{frame.height}.",
    )
