"""The Errors tab's answers: one card for each side, on the place that was asked about."""

from html import escape

from dronedet_core.analysis.comparison import Comparison, Side
from dronedet_core.analysis.cures import Attempt
from dronedet_core.analysis.evidence import Verdict
from dronedet_core.analysis.inquiry import Answer, Question
from dronedet_core.analysis.matching import RULE_NAMES
from dronedet_core.analysis.why_missed import Explanation
from dronedet_core.plots.crops import data_uri
from dronedet_core.plots.error_crops import draw_steps
from dronedet_core.plots.lens import Colours
from dronedet_core.plots.marks import FALSE, FOUND, MISSED

_COLOURS = {"missed": MISSED.colour, "false alarm": FALSE.colour}
_STAGES = {  # each, and the verdicts that fail it
    "query chosen": [Verdict.NO_QUERY],
    "stays on it": [Verdict.DRIFTED, Verdict.NEIGHBOUR],
    "box fits": [Verdict.BOX],
    "class": [Verdict.CLASS],
    "score": [Verdict.THRESHOLD],
}
TRYING = '<p class="cures" role="status">Trying the cures…</p>'
UNTRIED = (
    '<p class="cures"><button class="tile turn" data-index="0">Try the cures on it</button></p>'
)


def asked(comparison: Comparison, question: Question) -> str:
    """What the cards are about."""
    subject, (x, y) = comparison.subject, question.spot
    rule = RULE_NAMES[comparison.rule]
    if question.false_alarm:
        return f"The box at {x:.0f}, {y:.0f}, by {rule}"
    if question.object is None:
        return f"The unlabelled spot at {x:.0f}, {y:.0f}, by {RULE_NAMES['centre']}"
    name = subject.dataset.classes[subject.frame.objects.labels[question.object]].name
    return f"The {name} at {x:.0f}, {y:.0f}, by {rule}"


def card(comparison: Comparison, side: Side, answer: Answer, cures: str, colours: Colours) -> str:
    heading = answer.outcome.capitalize() + (f": {answer.cause}" if answer.cause else "")
    stages = facts = ""
    if why := answer.explanation:
        matches = comparison.matches(side)
        stages = _stages(why.verdict, by_class=bool(why.size and matches and matches.by_class))
        facts = f'<p class="facts">{_facts(why)}</p>'
    crops = draw_steps(comparison.subject.pixels, answer, 144, colours)
    captions = ["bare"] + [
        f"{f'L{layer}' if layer else 'start'} {step.score:.2f}"
        for layer, step in enumerate(answer.steps)
    ]
    titles = ["with no box"] + [f"{step.stage}: {step.class_name}" for step in answer.steps]
    film = "".join(
        f'<figure title="{escape(title)}"><img src="{data_uri(crop)}" alt="">{caption}</figure>'
        for crop, caption, title in zip(crops, captions, titles, strict=True)
    )
    return (
        f'<section class="card" style="border-color: {_COLOURS.get(answer.outcome, FOUND.colour)}">'
        f"<header><b>{side.letter}</b><h3>{heading}</h3><span>{escape(side.contender.title)}</span></header>"
        f'{stages}<p class="story">{escape(answer.sentence)}</p>'
        f'<div class="film">{film}</div>{facts}{cures}</section>'
    )


def tried(attempts: list[Attempt]) -> str:
    def told(attempt: Attempt) -> str:
        score = "" if attempt.score is None else f" {attempt.score:.2f}"
        return _chip(f"{attempt.cure}{score}", "passed" if attempt.found else "futile")

    verdict = "Cured by" if any(attempt.found for attempt in attempts) else "No cure"
    return f'<p class="cures"><b>{verdict}</b>{"".join(map(told, attempts))}</p>'


def _stages(verdict: Verdict, by_class: bool) -> str:
    chips, state = [], "passed"
    for name, failures in _STAGES.items():
        if by_class or name != "class":
            chips.append(_chip(name, "failed" if verdict in failures else state))
        state = "unreached" if verdict in failures else state
    return f'<p class="stages">{"→".join(chips)}</p>'


def _chip(words: str, state: str) -> str:
    sign = {"passed": "✓ ", "unreached": ""}.get(state, "✗ ")
    return f'<span class="chip {state}">{sign}{words}</span>'


def _facts(why: Explanation) -> str:
    facts = ["{:.0f}×{:.0f} px".format(*why.size)] if why.size else []
    facts += [
        f"contrast {why.contrast:.1f}",
        f"best token {why.token_rank:,} of {why.token_count:,}",
    ]
    if why.tokens_dropped:
        facts.append(
            f"tokens dropped after {why.layers_survived} of {why.encoder_layers} encoder layers"
        )
    else:
        facts.append("never drops tokens" if why.tokens_dropped is None else "tokens kept")
    return " · ".join(facts)
