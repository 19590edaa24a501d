"""What the Errors tab remembers for one visitor. Nothing here knows of Gradio."""

from dataclasses import dataclass, field
from html import escape
from weakref import WeakKeyDictionary

from dronedet_core.analysis.comparison import Comparison, Run, Side
from dronedet_core.analysis.cures import Attempt
from dronedet_core.analysis.findings import Findings
from dronedet_core.analysis.inquiry import Question, answer, cures_for
from dronedet_core.analysis.survey import Survey
from dronedet_explorer import errors_cards
from dronedet_explorer.sources import Source
from dronedet_explorer.visit import Now


def surveys_of(now: Now) -> list[Survey]:
    """Each side's, shared with every visitor of the source."""
    return [now.source.survey(each, now.reading) for each in now.contenders]


@dataclass
class Desk:
    page: int = 0  # of the gallery
    opened: tuple[int, Question] | None = None  # a frame, and the place asked about
    _opened_in: Source | None = None
    _findings: tuple[object, Findings | None] = (None, None)
    _topic: object = None
    _cures: dict[tuple[str, float], list[Attempt]] = field(default_factory=dict)
    _waiting: tuple[Comparison, Question] | None = None  # for its cures
    _named: WeakKeyDictionary[Run, int] = field(default_factory=WeakKeyDictionary)

    @staticmethod
    def of(now: Now) -> "Desk":
        return now.visit.kept.setdefault("Errors", Desk())

    def findings(self, now: Now) -> Findings | None:
        surveys, rule = surveys_of(now), now.choices.rule
        state = surveys, [each.left for each in surveys], rule
        if self._findings[0] != state:
            self._findings = state, Findings.of(now.contenders, surveys, rule)
        return self._findings[1]

    def open(self, now: Now, index: int, question: Question) -> None:
        self.opened, self._opened_in = (index, question), now.source

    def question(self, now: Now) -> Question | None:
        """About the visitor's spot, whichever tab it was clicked in."""
        index, visit = now.subject.index, now.visit
        if self.opened and (self._opened_in, self.opened[0]) == (now.source, index):
            # A redraw of the frame before, which crosses a crop's click, forgets the spot.
            visit.spot = visit.spot or self.opened[1].spot
            if visit.spot == self.opened[1].spot:
                return self.opened[1]
        self.opened = None
        if visit.spot is None:
            return None
        self.open(now, index, question := Question.at(now.comparison, visit.spot))
        return question

    def cards(self, now: Now, question: Question) -> tuple[str, bool]:
        """Both sides' answers, and whether to call `try_cures` next.

        Only a new question does so, since moving a threshold must run no model.
        """
        comparison = now.comparison
        topic = comparison.subject, now.contenders, comparison.rule, question
        answers = [answer(comparison, side, question) for side in comparison.sides]
        if new := topic != self._topic:
            self._topic, self._cures = topic, {}
            self._waiting = (comparison, question) if any(a.curable for a in answers) else None
        cards = [f'<p class="asked">{escape(errors_cards.asked(comparison, question))}</p>']
        self._named.clear()
        for side, said in zip(comparison.sides, answers, strict=True):
            if said.query is not None:
                self._named[side.run] = said.query
            cures = self._told(side) if said.curable else ""
            cards.append(errors_cards.card(comparison, side, said, cures, now.choices.colours))
        return "".join(cards), new and self._waiting is not None

    def query_named(self, now: Now, side: Side) -> int | None:
        """The query on a side's card, for as long as the visitor stays on that spot."""
        stays = self.opened and self.opened[1].spot == now.visit.spot
        return self._named.get(side.run) if stays else None

    def ask_again(self, now: Now) -> None:
        """Have `try_cures` use the present thresholds."""
        if question := self.question(now):
            self._waiting = now.comparison, question

    def try_cures(self) -> None:
        waiting, cures = self._waiting, self._cures
        if waiting is None:
            return
        comparison, question = waiting
        try:
            for side in comparison.sides:
                key = side.letter, side.threshold
                if key not in cures and answer(comparison, side, question).curable:
                    cures[key] = cures_for(comparison, side, question)
        finally:
            if self._waiting is waiting:
                self._waiting = None

    def _told(self, side: Side) -> str:
        if attempts := self._cures.get((side.letter, side.threshold)):
            return errors_cards.tried(attempts)
        return errors_cards.TRYING if self._waiting else errors_cards.UNTRIED
