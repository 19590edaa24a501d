"""Ask both sides about one place in a frame: a true object, a false alarm or a bare spot."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from dronedet_core.analysis.comparison import Comparison, Model, Side
from dronedet_core.analysis.cures import Attempt, try_cures
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.error_kinds import NEAR, Kind
from dronedet_core.analysis.error_list import Error
from dronedet_core.analysis.evidence import Verdict, paths_of
from dronedet_core.analysis.overlaps import Overlaps
from dronedet_core.analysis.why_missed import (
    SPOT_CLASSES,
    SPOT_SIDE,
    Explanation,
    Guess,
    spot_frame,
    steps_of,
    why_missed,
    why_missed_spot,
)

_NO_TRACE = "Saved results hold boxes alone, so the stage that lost it cannot be named."
_FALSE_ALARMS: dict[Kind, str] = {
    "class": "fits a true {true}, but calls it {name}",
    "place": "is about a true {true}, but fits it too poorly to match",
    "both": "lies near a true {true}, but fits it poorly and calls it {name}",
    "duplicate": "fits a true {true} that a stronger box has already taken",
    "background": "says {name} where nothing is labelled; if one is there, its label is missing",
}


@dataclass(frozen=True)
class Question:
    spot: tuple[float, float]
    object: int | None = None  # a row of the frame's objects
    false_alarm: tuple[float, ...] | None = None  # xyxy; `object` is then the one that it is about

    @classmethod
    def of(cls, error: Error) -> Self:
        left, top, right, bottom = error.box
        spot = (left + right) / 2, (top + bottom) / 2
        return cls(spot, error.object, None if error.kind == "miss" else error.box)

    @classmethod
    def at(cls, comparison: Comparison, spot: tuple[float, float]) -> Self:
        """What a click means: the object there, or else the false alarm there, or else the spot."""
        if (row := _under(spot, comparison.subject.frame.objects.boxes)) is not None:
            return cls(spot, row)
        alarms = [each for side in comparison.sides for each in _false_alarms(comparison, side)]
        row = _under(spot, np.reshape([each.box for each in alarms], (-1, 4)))
        return cls(spot) if row is None else cls(spot, alarms[row].object, alarms[row].box)


@dataclass(frozen=True)
class Answer:
    outcome: Literal["found", "missed", "false alarm", "no false alarm"]
    cause: str  # a miss's verdict or a false alarm's kind, where known
    sentence: str
    box: tuple[float, ...]  # xyxy: what was asked about
    query: int | None = None  # the one that it speaks of
    steps: tuple[Guess, ...] = ()  # of that query
    explanation: Explanation | None = None

    @property
    def curable(self) -> bool:
        return self.outcome == "missed" and self.explanation is not None


def answer(comparison: Comparison, side: Side, question: Question) -> Answer:
    """It runs no model."""
    subject, trace = comparison.subject, side.run.trace
    if question.false_alarm:
        if alarm := _about_false_alarm(comparison, side, question.false_alarm):
            return alarm
        if question.object is None:
            return _about_nothing(side, question.false_alarm)
    if trace is None:
        return _from_boxes(comparison, side, question)
    if question.object is None:
        why = why_missed_spot(trace, question.spot, side.threshold)
    else:
        labels = subject.frame, subject.dataset.classes, question.object
        why = why_missed(trace, *labels, side.threshold, comparison.rule)
    if why.verdict is Verdict.FOUND:
        return Answer("found", "", why.sentence, why.box, why.query, why.steps, why)
    return Answer("missed", why.verdict, why.sentence, why.box, why.query, why.steps, why)


def cures_for(comparison: Comparison, side: Side, question: Question) -> list[Attempt]:
    """For a side whose answer is `curable`. It runs the model, mostly on crops."""
    subject, trace = comparison.subject, side.run.trace
    assert trace and isinstance(side.contender, Model)
    frame, classes, rule = subject.as_read, subject.dataset.classes, comparison.rule
    if question.object is None:
        frame, classes, rule = (
            spot_frame(trace, question.spot, side.threshold),
            SPOT_CLASSES,
            "centre",
        )
    return try_cures(
        side.contender.detector,
        frame,
        classes,
        question.object or 0,
        side.threshold,
        rule,
        raw=subject.frame.read_raw(),
        polarity=subject.reading.polarity,
    )


def _false_alarms(comparison: Comparison, side: Side) -> list[Error]:
    subject = comparison.subject
    if not subject.labelled:
        return []
    analysis = Analysis.of_frame(
        side.found, subject.frame, subject.dataset.classes, comparison.rule
    )
    return [each for each in analysis.errors(0) if each.kind != "miss"]


def _about_false_alarm(comparison: Comparison, side: Side, box: tuple[float, ...]) -> Answer | None:
    alarms = _false_alarms(comparison, side)
    ious = _ious(np.reshape([each.box for each in alarms], (-1, 4)), box)
    if not (ious >= NEAR).any():
        return None
    alarm, query, steps = alarms[ious.argmax()], None, tuple[Guess, ...]()
    if trace := side.run.trace:
        query = side.found.queries[alarm.detection].item()
        steps = steps_of(paths_of(trace, [np.array([query])]), query, np.array(alarm.box))
    story = _FALSE_ALARMS[alarm.kind].format(name=alarm.name, true=alarm.true_name)
    sentence = f"This box scores {alarm.score:.2f}. It {story}."
    return Answer("false alarm", alarm.kind, sentence, alarm.box, query, steps)


def _about_nothing(side: Side, box: tuple[float, ...]) -> Answer:
    detections = side.run.detections
    near = detections.scores[_ious(detections.boxes, box) >= NEAR]
    sentence = "It has no box here at any score."
    if len(near):
        sentence = (
            f"Its best box here scores {near.max():.2f}; its threshold is {side.threshold:g}."
        )
    return Answer("no false alarm", "", sentence, box)


def _from_boxes(comparison: Comparison, side: Side, question: Question) -> Answer:
    matches = comparison.matches(side)
    if matches and question.object is not None:
        box, missed = (
            comparison.subject.frame.objects.boxes[question.object],
            matches.missed[question.object],
        )
    else:
        box = np.tile(question.spot, 2) + np.array([-1, -1, 1, 1]) * SPOT_SIDE / 2
        missed = _under(question.spot, side.found.boxes) is None
    if missed:
        return Answer("missed", "", _NO_TRACE, tuple(box.tolist()))
    return Answer("found", "", "One of its saved boxes matches.", tuple(box.tolist()))


def _under(spot: tuple[float, float], boxes: np.ndarray) -> int | None:
    """The box that a click means: the smallest that holds it, or else the nearest within reach."""
    sizes, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2
    away = abs(centres - spot)
    rows = np.flatnonzero((away <= np.maximum(sizes, SPOT_SIDE) / 2).all(1))
    outside = (away - sizes / 2).max(1).clip(0)
    return min(rows.tolist(), key=lambda row: (outside[row], sizes[row].prod()), default=None)


def _ious(boxes: np.ndarray, box: tuple[float, ...]) -> np.ndarray:
    rows = np.arange(len(boxes))
    return Overlaps.of(boxes, np.array([box]), rows, np.zeros_like(rows)).iou
