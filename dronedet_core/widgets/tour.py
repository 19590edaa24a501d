"""The tour: two models on one frame, and one model's way from tokens to boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from dronedet_core.analysis.comparison import Comparison, Model, Side, Subject
from dronedet_core.analysis.query_choice import place_of
from dronedet_core.analysis.steps import Step, strongest
from dronedet_core.data.dataset import Frame
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.trace import Trace
from dronedet_core.plots.lens import Lens
from dronedet_core.plots.marks import FALSE, FOUND, MISSED
from dronedet_core.plots.overlay import Canvas
from dronedet_core.plots.painter import CONFIDENCE, Look, Painter
from dronedet_core.plots.query_steps import draw_step
from dronedet_core.plots.side_by_side import side_marks
from dronedet_core.widgets.close_ups import around, in_a_row, page_sized
from dronedet_core.widgets.lesson import Lesson


def compare(lesson: Lesson, frame: Frame, *detectors: Detector) -> Comparison:
    """Each detector's pass over the frame, at its own threshold."""
    subject = Subject(replace(lesson.dataset, frames=(frame,)), 0)
    models = [Model(detector.name, detector) for detector in detectors]
    sides = (Side(n, m, m.threshold, m.run(subject)) for n, m in zip("AB", models, strict=False))
    return Comparison(subject, tuple(sides), "centre")


def look_inside(lesson: Lesson, frame: Frame, detector: Detector) -> Look:
    comparison = compare(lesson, frame, detector)
    return Look(comparison.subject, comparison.sides[0])


def following(look: Look, rank: int) -> Look:
    """With the query of the `rank`th best detection chosen, counting from 1."""
    scores = look.trace.layers[-1].result.probabilities.max(1)
    return replace(look, query=int(np.argsort(-scores)[min(rank, len(scores)) - 1]))


def draw_verdicts(comparisons: Sequence[Comparison], names: Sequence[str] = ()) -> Image.Image:
    """A panel for each side of each comparison. All show every object and every false alarm."""
    sides = [(each, side) for each in comparisons for side in each.sides]
    marks = [side_marks(*each) for each in sides]
    boxes = np.vstack([marked[mark] for marked in marks for mark in (FOUND, FALSE, MISSED)])
    panels = []
    for place, ((comparison, side), marked) in enumerate(zip(sides, marks, strict=True)):
        pixels = comparison.subject.pixels
        canvas = Canvas(pixels, layout=around(pixels, boxes, len(sides)))
        canvas.boxes(marked)
        counts = ", ".join(f"{len(marked[mark])} {mark.name}" for mark in (FOUND, MISSED, FALSE))
        name = names[place] if names else side.contender.name
        panels.append((f"{name}: {counts}", canvas.picture))
    subject = comparisons[0].subject
    return in_a_row(panels, "Detections", subject.dataset.simulated, (FOUND, MISSED, FALSE))


def draw_three_steps(look: Look) -> Image.Image:
    """The surroundings of the chosen query as tokens, as queries and as boxes."""
    trace, pixels, found = look.trace, look.subject.pixels, look.side.found
    layout = around(pixels, trace.layers[-1].result.boxes[look.query], 3, margin=60)
    tokens, queries, boxes = (Painter(pixels, layout=layout) for _ in range(3))
    tokens.heat(strongest(trace.token_scores), CONFIDENCE)
    dot_queries(queries, trace)
    boxes.scored_boxes(found.boxes, found.scores)
    total = sum(level.values.size for level in trace.token_scores)
    panels = {
        f"{total:,} tokens in the frame": tokens.picture,
        f"{len(trace.query_points):,} become queries": queries.picture,
        f"{len(found):,} end as detections": boxes.picture,
    }
    title = f"{look.side.contender.name}, close up"
    return in_a_row(panels, title, look.subject.dataset.simulated, scale=CONFIDENCE)


def dot_queries(painter: Painter, trace: Trace) -> None:
    """Each query at its token, the surest on top."""
    scores = trace.proposals.probabilities.max(1)
    order = scores.argsort()
    painter.dots(trace.query_points[order], CONFIDENCE.of(scores[order]), 4, rim=True)


def draw_stage(look: Look, stage: Step, detection: int, zoom: float) -> Image.Image:
    look = following(look, detection)
    lens = Lens(spot=place_of(look.trace, look.query), zoom=zoom)
    return page_sized(draw_step(replace(look, lens=lens), stage))
