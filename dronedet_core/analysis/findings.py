"""Two surveys read together, over the frames that both have done. Any thresholds are cheap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Self

import numpy as np

from dronedet_core.analysis.comparison import Contender, Model
from dronedet_core.analysis.cures import Cure
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.error_kinds import MISS
from dronedet_core.analysis.error_list import Errors
from dronedet_core.analysis.evidence import Verdict
from dronedet_core.analysis.matching import RULE_NAMES, Rule
from dronedet_core.analysis.pairing import Pairing
from dronedet_core.analysis.survey import Survey, spread_order

LOSSES = tuple(verdict for verdict in Verdict if verdict is not Verdict.FOUND)


@dataclass(frozen=True)
class Cured:
    """Of the misses on the frames where the cures have been tried."""

    tried: int
    by_cure: dict[Cure, int]
    by_any: int


@dataclass(frozen=True, eq=False)
class Record:
    """One side's results. Its analysis numbers frames by their places in `indices`."""

    letter: str
    contender: Contender
    survey: Survey
    indices: Sequence[int]
    analysis: Analysis

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.contender.title}"

    @property
    def basis(self) -> str:
        """How its counts were matched."""
        any_class = "" if self.analysis.by_class else ", any class"
        return f"by {RULE_NAMES[self.analysis.rule]}{any_class}"

    @cached_property
    def losses(self) -> np.ndarray | None:
        """For each object, the place in `LOSSES` of what loses it; None for saved results."""
        if not isinstance(self.contender, Model):
            return None
        fates = (self.survey.evidence[n].fates[self.analysis.rule] for n in self.indices)
        return np.array([LOSSES.index(loss) for each in fates for loss in each.losses], int)

    def misses_by_stage(self, threshold: float) -> dict[Verdict, int] | None:
        if self.losses is None:
            return None
        counts = np.bincount(self.losses[~self.analysis.found(threshold)], minlength=len(LOSSES))
        return dict(zip(LOSSES, counts.tolist(), strict=True))

    def lost_by(self, errors: Errors, loss: Verdict) -> Errors:
        """The misses among `errors` that have one cause."""
        misses = errors.select(errors.kinds == MISS)
        if self.losses is None:
            return misses.select(slice(0))
        return misses.select(self.losses[misses.objects] == LOSSES.index(loss))

    def untried(self, threshold: float) -> list[int]:
        """The frames with a miss whose cures are not known, in a spread order."""
        if not isinstance(self.contender, Model):
            return []
        places = np.unique(self.analysis.pool.objects.frames[~self.analysis.found(threshold)])
        indices = (self.indices[places[at]] for at in spread_order(len(places)))
        return [index for index in indices if index not in self.survey.cures]

    def cured(self, threshold: float) -> Cured:
        rule, survey = self.analysis.rule, self.survey
        finds = [np.zeros((len(Cure), 0), bool)]
        for index in self.indices:
            if cures := survey.cures.get(index):
                missed = survey.evidence[index].fates[rule].found_at < threshold
                finds.append(np.array([*cures.finds(threshold, rule).values()])[:, missed])
        table = np.hstack(finds)
        by_cure = dict(zip(Cure, table.sum(1).tolist(), strict=True))
        return Cured(table.shape[1], by_cure, int(table.any(0).sum()))


@dataclass(frozen=True, eq=False)
class Findings:
    sides: tuple[Record, ...]  # A and B

    @classmethod
    def of(
        cls, contenders: Sequence[Contender], surveys: Sequence[Survey], rule: Rule
    ) -> Self | None:
        """None until both have done some frame."""
        indices = sorted(set(surveys[0].contrasts) & set(surveys[1].contrasts))
        if not indices:
            return None
        sides = zip("AB", contenders, surveys, strict=True)
        return cls(tuple(Record(*side, indices, side[2].analysis(indices, rule)) for side in sides))

    @property
    def simulated(self) -> bool:
        return self.sides[0].survey.dataset.simulated

    @property
    def scope(self) -> str:
        """Such as "290 images" or "40 of 290 images"."""
        done, total = len(self.sides[0].indices), len(self.sides[0].survey.dataset.frames)
        part = f"{done:,} of " if done < total else ""
        return f"{part}{total:,} image{'s' * (total > 1)}"

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing(*(side.analysis for side in self.sides))

    def errors(self, side: int, thresholds: Sequence[float], alone: bool = False) -> Errors:
        """Those of A (0) or B (1), worst first. With `alone`, only where the other is right."""
        if alone:
            return self.pairing.errors_of_only("B" if side else "A", (thresholds[0], thresholds[1]))
        return self.sides[side].analysis.errors(thresholds[side])

    def try_cures(self, thresholds: Sequence[float]) -> Iterator[tuple[int, int]]:
        """On each frame with a miss. Before each, yield how many are done, and how many in all."""
        waiting = (
            [(side, index) for index in side.untried(threshold)]
            for side, threshold in zip(self.sides, thresholds, strict=True)
        )
        turns = list(filter(None, chain(*zip_longest(*waiting))))
        for done, (side, index) in enumerate(turns):
            yield done, len(turns)
            assert isinstance(side.contender, Model)
            side.survey.add_cures(side.contender, index)
