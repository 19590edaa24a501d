"""How far a run has come, and the points of its curves."""

from statistics import fmean

from pydantic import BaseModel, Field

from dronedet_core.plots.curves import Row
from dronedet_core.training.plan import Length

CURVE_POINTS = 200
VALIDATIONS = 5  # at even shares of the run
VALIDATION_GAP = (60, 900)  # seconds; the gap doubles from the first to the second


class History(BaseModel):
    steps: int = 0
    seconds: float = 0.0  # of optimisation alone
    rows: list[Row] = Field(default_factory=list)
    pending: list[Row] = Field(default_factory=list)  # the steps since the last row
    validated: tuple[int, float] = (0, 0.0)  # the steps and seconds at the last validation

    def progress(self, length: Length) -> float:
        return length.progress(self.steps, self.seconds)

    def add(self, report: Row, seconds: float, length: Length) -> None:
        point = int(self.progress(length) * CURVE_POINTS)
        self.steps, self.seconds = self.steps + 1, self.seconds + seconds
        self.pending.append(report)
        if self.steps == 1 or int(self.progress(length) * CURVE_POINTS) > point:
            self.latest_row()

    def latest_row(self) -> Row:
        """The row that ends at this step, with the mean losses since the row before."""
        if reports := self.pending:
            means = {name: fmean(report[name] for report in reports) for name in reports[0]}
            self.rows.append({"step": self.steps, "seconds": self.seconds} | means)
            self.pending = []
        return self.rows[-1]

    def validation_due(self, length: Length) -> bool:
        """At each fifth of a run. A long one is also scored after 1, 2, 4... minutes."""
        before, now = length.progress(*self.validated), self.progress(length)
        (least, most), then = VALIDATION_GAP, self.validated[1]
        late = self.seconds - then >= min(max(least, then), most)
        return late or int(now * VALIDATIONS) > int(before * VALIDATIONS)
