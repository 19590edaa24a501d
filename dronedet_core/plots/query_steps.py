"""From tokens to boxes, a step at a time (GM-DETR, Figures 11 and 13)."""

import numpy as np
from PIL import Image

from dronedet_core.analysis.attention import token_salience
from dronedet_core.analysis.query_choice import QueryPath, centres
from dronedet_core.analysis.steps import SALIENT, Kind, Step, strongest
from dronedet_core.inference.trace import FilteredTokens, Trace
from dronedet_core.plots.bar import ColourBar
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.overlay import draw_marks
from dronedet_core.plots.painter import CHOSEN, CONFIDENCE, Look, Painter, View, counted, lacks_part

SALIENCE, CLASS_SCORE = ColourBar("salience"), ColourBar("class score")
CENTRE, BOUNDARY = Mark("centre", "#E69F00", "dot"), Mark("boundary", "#56B4E9", "dot")
DROPPED = Mark("dropped", "#A9603A", "dot")
PROPOSED = Mark("proposed", "#E69F00", "dashed")
_BETWEEN = Mark("between", "#BBBBBB")


def draw_step(look: Look, step: Step) -> View:
    trace = look.side.run.trace
    if trace is None:
        return look.lacking(step.name)
    if why := _lacks(trace, step):
        return look.lacking(step.name, why)
    if step.kind in (Kind.QUERIES, Kind.DECODER):
        return _queries(look, step)
    if trace.filtered and step.kind == Kind.ROLES:
        return _roles(look, step, trace.filtered)
    if trace.filtered and step.kind == Kind.ENCODER:
        return _survivors(look, step, trace.filtered)
    return _scores(look, step)


def draw_path(look: Look) -> Image.Image:
    """A close-up of the chosen query's boxes, from its proposal to its last."""
    boxes = QueryPath.of(look.trace, look.query).boxes
    around = np.append(boxes[:, :2].min(0), boxes[:, 2:].max(0))
    painter = Painter.small(look.subject.pixels, look.lens, around)
    _follow(painter, boxes)
    return painter.picture


def _lacks(trace: Trace, step: Step) -> str:
    tokens = trace.filtered
    if step.kind == Kind.ROLES and (tokens is None or tokens.centre is None):
        return "This model has no centre and boundary tokens; choose gm-detr-nano-sky to see BBS."
    if step.kind == Kind.ENCODER and tokens is None:
        return "This encoder (AIFI) drops no tokens; choose gm-detr-nano-sky to see one that does."
    return lacks_part(trace, step.kind == Kind.ENCODER, step.layer)


def _scores(look: Look, step: Step) -> View:
    trace, painter = look.trace, look.painter()
    levels, scale, when = trace.token_scores, CLASS_SCORE, "by class, after the encoder"
    if trace.filtered and step.kind == Kind.SCORED:
        levels, scale, when = trace.filtered.salience, SALIENCE, "by salience, before the encoder"
    cells = strongest(levels)
    painter.heat(cells, scale)
    painter.ring(tuple(trace.query_points[look.query]))
    total = counted(sum(level.values.size for level in levels), "token")
    return View(look.finish(painter, step.name, scale), f"{total} on {cells.name}, scored {when}")


def _roles(look: Look, step: Step, tokens: FilteredTokens) -> View:
    assert tokens.centre is not None
    salient, painter = token_salience(tokens) >= SALIENT, look.painter()
    centre, boundary = salient & tokens.centre, salient & ~tokens.centre
    radius = _token_radius(painter, tokens)
    painter.marked_dots(tokens.points[boundary], BOUNDARY, 0.8 * radius)
    painter.marked_dots(tokens.points[centre], CENTRE, 1.2 * radius)
    painter.ring(tuple(look.trace.query_points[look.query]))
    words = (
        f"{centre.sum():,} centre and {boundary.sum():,} boundary tokens; "
        f"{(~salient).sum():,} more have a salience under {SALIENT}"
    )
    return View(look.finish(painter, step.name), words)


def _survivors(look: Look, step: Step, tokens: FilteredTokens) -> View:
    salience, painter = token_salience(tokens), look.painter()
    alive = np.flatnonzero(tokens.layers_survived > step.layer)
    alive, radius = alive[salience[alive].argsort()], _token_radius(painter, tokens)
    total = sum(level.values.size for level in tokens.salience)
    words = f"{counted(len(alive), 'token')} refined, of {total:,}"
    if step.layer:
        dropped = tokens.points[tokens.layers_survived == step.layer]
        painter.marked_dots(dropped, DROPPED, max(1.5, 0.45 * radius))
        words += f"; {len(dropped):,} dropped since layer {step.layer}"
    painter.dots(tokens.points[alive], SALIENCE.of(salience[alive]), radius)
    painter.ring(tuple(look.trace.query_points[look.query]))
    return View(look.finish(painter, step.name, SALIENCE), words)


def _token_radius(painter: Painter, tokens: FilteredTokens) -> float:
    """Neighbours nearly touch, until the magnifier leaves room to see the image between them."""
    cell = min(tokens.salience[0].cell_size * painter.layout.factors)
    return float(np.clip(0.42 * cell, 1.5, 3 * painter.line + cell / 20))


def _queries(look: Look, step: Step) -> View:
    trace, painter, threshold = look.trace, look.painter(), look.side.threshold
    path = QueryPath.of(trace, look.query)
    if step.kind == Kind.QUERIES:
        scores, reached = trace.proposals.probabilities.max(1), 0
        _follow(painter, path.boxes)
        painter.query_dots(trace.query_points, scores, CONFIDENCE)
        words = f"{len(scores):,} queries, {(scores >= threshold).sum():,} of them proposed at"
    else:
        stage, reached = trace.layers[step.layer].result, step.layer + 1
        found, scores = stage.detections(threshold), stage.probabilities.max(1)
        rest = np.setdiff1d(np.arange(len(scores)), found.queries)
        painter.query_dots(centres(stage.boxes[rest]), scores[rest], CONFIDENCE)
        painter.scored_boxes(found.boxes, found.scores)
        _follow(painter, path.boxes[: reached + 1])
        words = f"{len(scores):,} queries, {len(found):,} of them boxed at"
    painter.point_at(path.boxes[reached])
    trail = [f"{score:.2f}" for score in path.scores[: reached + 1 if reached else None]]
    trail = trail if len(trail) <= 3 else [trail[0], "…", trail[-1]]
    caption = f"{step.name} · query {look.query}: {' → '.join(trail)}"
    return View(look.finish(painter, caption, CONFIDENCE), f"{words} {threshold:g} or more")


def _follow(painter: Painter, boxes: np.ndarray) -> None:
    draw_marks(painter.draw, {_BETWEEN: painter.layout.place(boxes[1:-1])}, painter.line // 2)
    painter.boxes({CHOSEN: boxes[-1:]})
    painter.boxes({PROPOSED: boxes[:1]})
