"""A folder of finished studies, read beside the papers, and what may be concluded from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

from dronedet_core.analysis.published import PUBLISHED
from dronedet_core.analysis.study_results import StudyResults, markdown, mean_and_range
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError

Seeds = Sequence[float]  # one row's score in each run

LOWER_IS_BETTER = {"class_confusion"}
# A study with one seed borrows its idea of chance from its paper's main table.
_MAIN_TABLES = {"gm": "gm-table4", "drone": "drone-table6"}


@dataclass(frozen=True)
class Effect:
    """One row against another, in points out of 100."""

    score: str
    before: float
    after: float
    spread: float  # how far apart runs of one model land

    @classmethod
    def between(cls, score: str, before: Seeds, after: Seeds, others: Sequence[Seeds] = ()) -> Self:
        """The spread is the widest range of any row. `others` are rows that lend theirs."""
        spread = max(max(row) - min(row) for row in (before, after, *others) if len(row))
        return cls(score, fmean(before), fmean(after), spread)

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def verdict(self) -> str:
        if abs(self.change) <= self.spread:
            return "no measurable effect"
        return "better" if (self.change > 0) != (self.score in LOWER_IS_BETTER) else "worse"

    def __str__(self) -> str:
        return (
            f"{self.score} goes from {self.before:.1f} to {self.after:.1f} ({self.change:+z.1f}), "
            f"and seeds lie up to {self.spread:.1f} apart: **{self.verdict}**"
        )


@dataclass(frozen=True)
class Ablations:
    folder: Path  # holds gm-table4.json and so on

    def __getitem__(self, study: str) -> StudyResults:
        return read_json(self.folder / f"{study}.json", StudyResults, "a study's results")

    def effect(self, study: str, before: str, after: str, score: str = "AP_common") -> Effect:
        results, lent = self[study], []
        if results.seeds == 1:
            main = self[_MAIN_TABLES[study.partition("-")[0]]]
            if main.seeds == 1:
                raise InputError(
                    f"With one seed of {main.name}, chance cannot be told from effect."
                )
            lent = [main.points(row, score) for row in main.rows]
        without, with_it = (results.points(row, score) for row in (before, after))
        return Effect.between(score, without, with_it, lent)

    def table(
        self, study: str, rows: Sequence[str] = (), scores: Sequence[str] = ("AP_common",)
    ) -> str:
        """Markdown: the paper's figure, then our means with their ranges over seeds, then costs."""
        results, paper = self[study], PUBLISHED[study]
        lines = [["Row", f"Paper: {paper.measure}", *scores, "M parameters", "GFLOPs", "CPU ms"]]
        for row in rows or results.rows:
            ours = (mean_and_range(results.points(row, score)) for score in scores)
            lines.append([f"`{row}`", str(paper.rows.get(row, "–")), *ours, *results.costs(row)])
        return f"**{paper.title}.** Ours: {results.caption}.\n\n{markdown(lines)}"
