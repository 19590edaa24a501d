"""What a study measured, and its table."""

from dataclasses import dataclass
from statistics import fmean

from dronedet_core.settings import Settings

SCORES = ("AP", "AP50", "AP_common", "proposal_AP")


class Measured(Settings):
    """One run's final model, on every validation frame. Scores are from 0 to 1."""

    AP: float
    AP50: float
    AP_common: float | None  # None if no class has 50 objects
    proposal_AP: float  # before the decoder
    parameters: int
    gflops: float  # for one frame of the usual size
    milliseconds: float  # the median, from pixels to boxes
    training_seconds: float
    modules: dict[str, float]  # see module_measures.py
    curve: tuple[tuple[int, float], ...] = ()  # steps, and AP on the frames that training scores


@dataclass(frozen=True)
class StudyResults:
    name: str
    data: str
    simulated: bool
    steps: int
    rows: dict[str, list[Measured]]  # for each row, seeds 0, 1 and so on

    @property
    def measure(self) -> str:
        """AP_common is steadier, where there is one."""
        return "AP" if next(iter(self.rows.values()))[0].AP_common is None else "AP_common"

    @property
    def seeds(self) -> int:
        return len(next(iter(self.rows.values())))

    @property
    def caption(self) -> str:
        data, seeds = f"{self.data}{' (simulated)' * self.simulated}", self.seeds
        return f"{self.name} on {data}: {self.steps:,} steps, {seeds} seed{'s' * (seeds > 1)}"

    def points(self, row: str, score: str) -> list[float]:
        """A score or a module's measure, out of 100, for each seed that has it."""
        values = (getattr(run, score, run.modules.get(score)) for run in self.rows[row])
        return [100 * value for value in values if value is not None]

    def costs(self, row: str) -> list[str]:
        """Millions of parameters, GFLOPs, and milliseconds a frame."""
        first, time = self.rows[row][0], fmean(run.milliseconds for run in self.rows[row])
        return [f"{first.parameters / 1e6:.2f}", f"{first.gflops:.1f}", f"{time:.0f}"]

    def table(self) -> str:
        lines = [["Row", *SCORES, "M parameters", "GFLOPs", "ms a frame"]]
        for name in self.rows:
            scores = (mean_and_range(self.points(name, each)) for each in SCORES)
            lines.append([name, *scores, *self.costs(name)])
        advice = "With one seed, the size of chance differences is unknown."
        if self.seeds > 1:
            advice = "Brackets hold the range over seeds. A difference within it may be chance."
        return f"{self.caption}\n\n{markdown(lines)}\n\n{advice}\n"


def markdown(lines: list[list[str]]) -> str:
    """A table under its first line, lined up for a terminal."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def mean_and_range(points: list[float]) -> str:
    if not points:
        return "n/a"
    return f"{fmean(points):.1f}" + f" [{min(points):.1f}, {max(points):.1f}]" * (len(points) > 1)
