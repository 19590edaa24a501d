"""Errors: what each model gets wrong over a whole source, and why it missed any one object."""

import time
from functools import partial
from html import escape
from itertools import zip_longest
from typing import Any

import gradio as gr

from dronedet_core.analysis.findings import Findings, Record
from dronedet_core.analysis.inquiry import Question
from dronedet_core.errors import InputError
from dronedet_core.plots.side_by_side import draw_side
from dronedet_explorer import errors_summary as summary
from dronedet_explorer.controls import switch
from dronedet_explorer.errors_desk import Desk
from dronedet_explorer.errors_gallery import Filters, add_filters, class_choices, gallery
from dronedet_explorer.notices import for_visitors
from dronedet_explorer.parts import add_picture, add_tiles, add_words, sentence
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Shown, Wiring

GALLERY = "Gallery"
CHART_VIEWS = ("AP", "Curves", "Recall", "Confusion", "Causes")
CHARTS_SIZE = (1320, 490)  # of a view's charts together

_INVITATION = (
    '<p class="hint">Press <b>Analyse</b> to run both models over this source. You can cancel at '
    "any time, and see the errors so far.</p>"
)
_HINT = (
    '<p class="hint">Click an object in the picture to see at which stage each model lost it, and '
    "whether a cheap cure finds it.</p>"
)
_READING = (
    "A card follows one query from its start through each decoder layer (L), and marks the first "
    "stage that failed."
)
_WORST_FIRST = "Crops come worst first: the plainest misses, and the surest false alarms. "


class ErrorsTab:
    def __init__(self, wiring: Wiring) -> None:
        self.controls = wiring.controls
        with wiring.tab("Errors"):
            self._lay_out()
            outputs = [
                *(self.tools, self.start, self.cure, self.scope, self.lines, *self.totals),
                *(*self.best, self.browser, self.listing, self.filters[2], self.crops, self.name),
                *(self.picture, self.cards, self.asked, self.board, *self.charts, self.reading),
            ]
            wiring.show(self.draw, outputs, [self.view, self.side, *self.filters])
        wiring.job(self.start, summary.analyse, self.statuses[0], self.cancels[0])
        wiring.job(self.cure, summary.try_cures, self.statuses[1], self.cancels[1], live=True)
        for side, button in enumerate(self.best):
            wiring.act(button.click, partial(self.use_best, side))
        wiring.act(self.crops.select, self.pick, outputs=[self.side], clicked=True)
        wiring.click(self.picture, lambda _, spot: Go(spot=spot))
        wiring.act(self.asked.change, lambda now: Desk.of(now).try_cures())
        wiring.act(self.cards.select, self.ask_again, outputs=[self.asked])

    def _lay_out(self) -> None:
        self.cancels: list[gr.Button] = []
        self.statuses: list[gr.HTML] = []
        with gr.Row(elem_id="errors-tools", elem_classes="tools") as self.tools:
            self.view = switch("Errors view", [GALLERY, *CHART_VIEWS])
            self.start = self._add_job("start", "Cancel analysis")
            self.cure = self._add_job("cure", "Cancel cures")
            self.scope = add_words("errors-scope")
        self.totals: list[gr.HTML] = []
        self.best: list[gr.Button] = []
        with gr.Row(elem_id="errors-totals", elem_classes="tools", visible=False) as self.lines:
            for letter in "ab":
                self.totals.append(add_words(f"errors-words-{letter}", "line"))
                self.best.append(gr.Button("", size="sm", elem_id=f"errors-best-{letter}"))
        with gr.Row(elem_id="errors-browser") as self.browser:
            with gr.Column(elem_id="errors-list") as self.listing:
                self.filters = add_filters()
                self.crops = add_tiles("errors-crops", "crops")
            with gr.Column(elem_id="errors-frame"):
                with gr.Row(elem_classes="tools"):
                    self.side = switch("Errors boxes", [(f"{s}'s boxes", s) for s in "AB"])
                    self.name = add_words("errors-name")
                self.picture = add_picture("errors-picture", "The image with one model's boxes")
            self.cards = add_tiles("errors-cards", "cards")
        with gr.Row(elem_id="errors-charts", visible=False) as self.board:
            self.charts = [
                add_picture(f"errors-chart-{n}", f"Chart {n} of this view of the errors", "chart")
                for n in (1, 2, 3)
            ]
        self.reading = add_words("errors-reading")
        self.asked = gr.State(0.0)  # its change tries the cures, once the cards are on screen

    def _add_job(self, name: str, cancel: str) -> gr.Button:
        start = gr.Button("", size="md", variant="primary", visible=False, elem_id=f"errors-{name}")
        self.cancels.append(gr.Button(cancel, size="md", visible=False))
        self.statuses.append(add_words(f"errors-{name}-status", "status"))
        return start

    def draw(self, now: Now, view: str, letter: str, *filters: str) -> Shown:
        labelled = bool(now.source.dataset.classes)
        findings = Desk.of(now).findings(now) if labelled else None
        browsing = view == GALLERY or not labelled
        start = summary.start_words(now, findings) if labelled else ""
        sides = findings.sides if findings else ()
        curable = view == "Causes" and any(map(Record.untried, sides, now.thresholds))
        settings: Shown = {
            self.tools: {"visible": labelled},
            self.listing: {"visible": labelled},
            self.browser: {"visible": browsing},
            self.lines: {"visible": findings is not None},
            self.board: {"visible": findings is not None and not browsing},
            self.start: {"value": start, "visible": bool(start)},
            self.cure: {"value": "Try the cures on all misses", "visible": curable},
            self.filters[2]: {"choices": class_choices(now), "value": "any"},
        }
        shown: Shown = {self.scope: summary.scope(now, findings), self.reading: _INVITATION}
        for at, side in enumerate(sides):
            shown[self.totals[at]] = summary.totals(side, now.thresholds[at])
            best = side.analysis.best_threshold
            words = (
                f"Set {side.letter} to {best:g}, its best F1"
                if best
                else f"{side.letter} finds nothing"
            )
            settings[self.best[at]] = {"value": words, "interactive": best is not None}
        if browsing:
            shown |= self._frame(now, letter) | self._gallery(now, findings, Filters(*filters))
        elif findings:
            shown |= self._charts(now, findings, view)
        stale = now.visit.is_stale
        return shown | {
            part: gr.update(**new) for part, new in settings.items() if stale(part, new)
        }

    def _frame(self, now: Now, letter: str) -> Shown:
        desk = Desk.of(now)
        try:
            question, comparison, lens = desk.question(now), now.comparison, now.lens
        except InputError as error:  # one bad image must not hide the errors of the others
            now.visit.drawn.pop(self.picture, None)
            problem = f'<p class="hint" role="alert">{escape(for_visitors(str(error)))}</p>'
            return {self.picture: None, self.name: "", self.cards: problem}
        side, shown = comparison.sides["AB".index(letter)], Shown()
        shown[self.name], shown[self.cards] = sentence("", comparison.subject.frame.name), _HINT
        if now.visit.is_stale(self.picture, side, comparison.subject, comparison.rule, lens):
            shown[self.picture] = draw_side(comparison, side, lens)
        if question:
            shown[self.cards], cures_wanted = desk.cards(now, question)
            if cures_wanted:
                shown[self.asked] = time.perf_counter()
        return shown

    def _gallery(self, now: Now, findings: Findings | None, filters: Filters) -> Shown:
        desk = Desk.of(now)
        if findings is None:
            lack = "" if now.source.dataset.classes else "With no labels, errors cannot be counted."
            return {self.crops: _INVITATION, self.reading: sentence(_READING, lack)}
        if now.visit.is_stale(self.crops, filters, now.choices.source):
            desk.page = 0
        return {
            self.crops: gallery(now, findings, filters, desk.page, desk.opened),
            self.reading: sentence(_WORST_FIRST + _READING),
        }

    def _charts(self, now: Now, findings: Findings, name: str) -> Shown:
        from dronedet_core.plots.error_charts import VIEWS

        view = VIEWS[name]
        size = CHARTS_SIZE[0] // len(view.charts), CHARTS_SIZE[1]
        cures = [len(side.survey.cures) for side in findings.sides]
        shown: Shown = {self.reading: sentence(view.reading)}
        for place, chart in zip_longest(self.charts, view.charts):
            moving = now.thresholds if chart and chart.follows_thresholds else ()
            if now.visit.is_stale(place, chart, findings, moving, cures):
                shown[place] = chart and chart.draw(findings, now.thresholds, size)
        return shown

    def pick(self, now: Now, index: Any) -> Go | None:
        desk = Desk.of(now)
        if isinstance(index, int):
            desk.page = index
            return None
        letter, frame, (spot, row, box) = index
        question = Question((spot[0], spot[1]), row, box and tuple(box))
        desk.open(now, frame, question)
        return Go(frame, question.spot, shown={self.side: letter})

    def ask_again(self, now: Now) -> Go:
        Desk.of(now).ask_again(now)
        return Go(shown={self.asked: time.perf_counter()})

    def use_best(self, side: int, now: Now) -> Go | None:
        findings = Desk.of(now).findings(now)
        best = findings.sides[side].analysis.best_threshold if findings else None
        slider = (self.controls.threshold_a, self.controls.threshold_b)[side]
        return Go(shown={slider: best}) if best else None


def add_errors_tab(wiring: Wiring) -> None:
    ErrorsTab(wiring)
