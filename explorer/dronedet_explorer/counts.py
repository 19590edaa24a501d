"""The line of counts above a picture."""

from collections import Counter
from html import escape

from dronedet_core.analysis.comparison import Comparison, Model, Side
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.plots.marks import DETECTED
from dronedet_core.plots.side_by_side import side_marks
from dronedet_explorer.parts import count


def counts(comparison: Comparison, side: Side) -> str:
    """One line: how many boxes of each kind, by which rule, and how long the model took."""
    marked, matches = side_marks(comparison, side), comparison.matches(side)
    counts = " ".join(
        count(mark, len(boxes)) for mark, boxes in marked.items() if matches or len(boxes)
    ) or count(DETECTED, 0)
    basis = "no labels to match"
    if matches:
        basis = f"by {RULE_NAMES[comparison.rule]}" + ("" if matches.by_class else ", any class")
        if len(side.found.classes) > 1 and len(side.found):
            tally = Counter(side.found.names).most_common()
            basis += " · " + ", ".join(f"{number} {name}" for name, number in tally)
    model, seconds = side.contender, side.run.seconds
    if isinstance(model, Model) and model.detector.ignores_colour_of(comparison.subject.pixels):
        basis = "colour ignored: trained on grey · " + basis
    time = ""
    if seconds is not None:
        unit = "ms, with warm-up" if side.run.warming_up else "ms per frame"
        time = f'<span class="time"><b>{seconds * 1000:.0f}</b> {unit}</span>'
    return (
        f'<div class="counts">{counts} '
        f'<span class="basis" title="{escape(basis)}">{escape(basis)}</span> {time}</div>'
    )
