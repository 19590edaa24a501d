"""What a chart of errors says of itself, so that it can stand alone."""

from collections.abc import Sequence

from PIL import Image

from dronedet_core.analysis.findings import Findings
from dronedet_core.plots.bar import title_bar, under
from dronedet_core.plots.charts import DENSITY
from dronedet_core.plots.side_by_side import SIDE_COLOURS
from dronedet_core.plots.tables import FAINT, Sheet, Size

SIZE = (440, 480)
_TITLE, _LINE, _LINES = 30, 16, 5


def body_size(size: Size) -> Size:
    """What the heading leaves."""
    return size[0], size[1] - _TITLE - _LINE * _LINES


def headed(
    body: Image.Image,
    findings: Findings,
    thresholds: Sequence[float],
    title: str,
    note: str,
    sides: Sequence[int] = (0, 1),
) -> Image.Image:
    """`thresholds` is empty for a chart that holds at all of them."""
    width, records = round(body.width / DENSITY), [findings.sides[side] for side in sides]
    sheet = Sheet(width, _LINE * _LINES)
    for line, (side, record) in enumerate(zip(sides, records, strict=True)):
        y, suffix = _LINE * (line + 0.5), f" · at {thresholds[side]:g}" if thresholds else ""
        sheet.fill(10, y - 4, 8, 8, SIDE_COLOURS[record.letter])
        sheet.write((24, y), record.title, width - 30, size=11, suffix=suffix)
    basis = records[0].basis
    if basis != records[-1].basis:
        basis = "; ".join(f"{record.letter} {record.basis}" for record in records)
    for line, words in enumerate([basis, f"{findings.scope} · {note}"], len(records)):
        sheet.write((10, _LINE * (line + 0.7)), words, width - 14, FAINT, size=11)
    bar = title_bar(body.width, title, findings.simulated, row=round(_TITLE * DENSITY))
    return under(under(bar, sheet.picture), body)
