"""A comparison of two detectors as one HTML file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from dronedet_core.analysis.comparison import (
    Comparison,
    Contender,
    Model,
    Run,
    SavedResults,
    Side,
    Subject,
)
from dronedet_core.analysis.findings import Findings
from dronedet_core.analysis.matching import RULE_NAMES, Rule
from dronedet_core.analysis.survey import Survey
from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.outputs import report_parts as parts
from dronedet_core.outputs.report_parts import Table
from dronedet_core.plots.lens import Colours

MOST_FRAMES = 4
_SIGNATURE = '<meta name="generator" content="dronedet report">'


@dataclass(frozen=True)
class Report:
    """Of the frames that both surveys hold: `cover` fills them. It runs no model."""

    contenders: Sequence[Contender]
    surveys: Sequence[Survey]
    thresholds: Sequence[float]
    rule: Rule = "centre"
    colours: Colours = "grey"

    @property
    def dataset(self) -> Dataset:
        return self.surveys[0].dataset

    @cached_property
    def findings(self) -> Findings | None:
        """None without labels."""
        return Findings.of(self.contenders, self.surveys, self.rule)

    @cached_property
    def indices(self) -> Sequence[int]:
        if self.findings:
            return self.findings.sides[0].indices
        return sorted(set(self.surveys[0].detections) & set(self.surveys[1].detections))

    @cached_property
    def left_out(self) -> dict[int, str]:
        """Why each frame that is not counted could not be used."""
        return dict(sorted((self.surveys[0].skipped | self.surveys[1].skipped).items()))

    def write(self, path: Path) -> None:
        if not self.indices:
            raise InputError(next(iter(self.left_out.values()), "There is no image to report on."))
        template = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
        jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        findings, at = self.findings, self.thresholds
        page = jinja.from_string(template).render(
            version=version("dronedet"),
            names=[each.name for each in self.contenders],
            dataset=self.dataset,
            images=len(self.indices),
            rule=RULE_NAMES[self.rule],
            reading=self.surveys[0].reading,
            notes=list(self._notes()),
            models=self._models(),
            scores=parts.scores(findings, at) if findings else self._detection_counts(),
            outcomes=self._outcomes.total() and self._outcomes,
            causes=findings and parts.causes(findings, at),
            views=findings and parts.charts(findings, at),
            galleries=findings and parts.worst_errors(findings, at, self.colours),
            frames=[parts.side_by_side(self._comparison(n), self.colours) for n in self._telling()],
        )
        path.write_text(page, encoding="utf-8", errors="replace")

    def _comparison(self, index: int) -> Comparison:
        runs = (Run(survey.detections[index]) for survey in self.surveys)
        sides = tuple(map(Side, "AB", self.contenders, self.thresholds, runs))
        return Comparison(Subject(self.dataset, index, self.surveys[0].reading), sides, self.rule)

    @cached_property
    def _outcomes_by_frame(self) -> dict[int, Counter[str]]:
        if not self.findings:
            paired = {index: self._comparison(index).paired() for index in self.indices}
            return {index: Counter(each.outcome for each in own) for index, own in paired.items()}
        tallies: dict[int, Counter[str]] = {index: Counter() for index in self.indices}
        for each in self.findings.pairing.objects((self.thresholds[0], self.thresholds[1])):
            tallies[self.indices[each.frame]][each.outcome] += 1
        return tallies

    @cached_property
    def _outcomes(self) -> Counter[str]:
        return sum(self._outcomes_by_frame.values(), Counter())

    def _telling(self) -> list[int]:
        """From each stretch of the set, the frame on which the two differ most."""

        def interest(index: int) -> tuple[int, int]:
            tally = self._outcomes_by_frame[index]
            return tally["only A"] + tally["only B"], tally.total()

        total, count = len(self.indices), min(len(self.indices), MOST_FRAMES)
        stretches = (
            self.indices[n * total // count : (n + 1) * total // count] for n in range(count)
        )
        return [max(stretch, key=interest) for stretch in stretches]

    def _models(self) -> Iterator[list[str]]:
        for letter, each, threshold in zip("AB", self.contenders, self.thresholds, strict=True):
            kind, size = "saved results", "not stated"
            if isinstance(each, Model):
                kind = each.detector.header.preset
                size = f"{each.detector.parameter_count / 1e6:.1f} M parameters"
            yield [letter, each.name, kind, size, f"{threshold:g}"]

    def _detection_counts(self) -> Table:
        def column(survey: Survey, threshold: float) -> list[str]:
            counts = [len(survey.detections[index].above(threshold)) for index in self.indices]
            total, busy = sum(counts), sum(map(bool, counts))
            return [f"{total:,}", f"{total / len(counts):.2f}", f"{busy:,}"]

        names = ["Detections", "Detections per image", "Images with a detection"]
        return parts.table(names, *map(column, self.surveys, self.thresholds))

    def _notes(self) -> Iterator[str]:
        if left_out := [self.dataset.frames[index].name for index in self.left_out]:
            yield f"Images left out as unreadable: {len(left_out):,} (such as {left_out[0]})."
        # A note's example may be a path, and a report is passed on.
        yield from (f"In the data, {note.what}: {note.count:,}." for note in self.dataset.notes)
        for letter, contender in zip("AB", self.contenders, strict=True):
            if isinstance(contender, SavedResults):
                notes = contender.read_for(self.dataset).notes
                yield from (f"{letter}: {note}" for note in notes if "--first-class" not in note)
        for side in self.findings.sides if self.findings else ():
            if not side.analysis.by_class:
                yield f"{side.letter} shares no class name with the data, so any class matches."


def check_destination(path: Path) -> None:
    """Only an earlier report is ever replaced."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} must end in .html.")
    if path.exists() and not (path.is_file() and _is_ours_or_empty(path)):
        raise InputError(f"{path} exists and is not a report of dronedet; choose another name.")


def _is_ours_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(512)
    return not start or _SIGNATURE.encode() in start
