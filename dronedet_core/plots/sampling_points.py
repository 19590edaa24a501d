"""Deformable attention as it is: weighted points, magnified until a tiny object can be read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dronedet_core.analysis.attention import SampledPoints, encoder_samples, query_samples
from dronedet_core.analysis.query_choice import QueryPath, centres, place_of
from dronedet_core.analysis.steps import depth, head_count
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.painter import CHOSEN, NO_BOXES, Look, Painter, Thumbnail, View, lacks_part

# Okabe and Ito's palette. A head can also be shown alone, so nobody depends on hue.
HEAD_COLOURS = (
    "#E69F00", "#56B4E9", "#F0E442", "#CC79A7", "#009E73", "#D55E00", "#0072B2", "#BBBBBB",
)  # fmt: skip
_WEIGHT_IN_VIEW = 0.9

Sampler = Callable[[int | None, int | None], SampledPoints | None]  # of a layer and a head


def magnified(looks: Sequence[Look], encoder: bool = False) -> list[Look]:
    """Each centred on its query, at one zoom that holds every box and most of the weight."""
    reach = max((_reach(look, encoder) for look in looks), default=1)

    def closer(look: Look) -> Look:
        # A magnified picture's short side is at least 3/4 of its long one.
        zoom = max(look.lens.zoom, 0.75 * max(look.subject.pixels.shape[:2]) / (2 * reach))
        spot = place_of(look.trace, look.query)
        return replace(look, lens=replace(look.lens, spot=spot, zoom=zoom))

    return [closer(look) for look in looks]


def draw_sampling(
    look: Look, layer: int | None = None, head: int | None = None, encoder: bool = False
) -> View:
    """Where the chosen query read in the decoder, or else where its token read in the encoder."""
    part = "encoder" if encoder else "decoder"
    caption = f"Query {look.query} in the {part}"
    if look.side.run.trace is None:
        return look.lacking("Sampling points")
    if why := lacks_part(look.trace, encoder, layer, head):
        return look.lacking(caption, why)
    sampler = _sampler(look, encoder)
    samples = sampler(layer, head)
    if samples is None:
        where = "the encoder" if layer is None else f"encoder layer {layer + 1}"
        why = f"This query's token has no points in {where}: it was dropped"
        why += ", or a tiled image kept too many to record." if len(look.trace.tiles) > 1 else "."
        return look.lacking(caption, why)

    path, painter = QueryPath.of(look.trace, look.query), look.painter()

    def paint(painter: Painter, layer: int | None, head: int | None) -> Painter:
        # A decoder layer samples around the box that the one before it left.
        box = path.boxes[-1 if encoder or layer is None else layer]
        painter.boxes({CHOSEN: box[None]})
        if points := sampler(layer, head):
            token = look.trace.query_points[look.query]
            _paint(painter, points, token if encoder else centres(box))
        return painter

    def small(kind: str, index: int, current: int | None) -> Thumbnail:
        shown = (index, head) if kind == "layer" else (layer, index)
        picture = paint(Painter.small(look.subject.pixels, look.lens), *shown).picture
        return Thumbnail(picture, f"{kind} {index + 1}", (kind, index), index == current)

    paint(painter, layer, head)
    painter.boxes({_head_mark(each): NO_BOXES for each in np.unique(samples.heads)})
    thumbnails = [small("layer", index, layer) for index in range(depth(look.trace, encoder))]
    thumbnails += [small("head", index, head) for index in range(head_count(look.trace, encoder))]
    on_box, in_view = (_weight_in(samples, box) for box in (path.boxes[-1], painter.layout.region))
    left, _, right, _ = painter.layout.region
    words = (
        f"{len(samples.weights)} points; {on_box:.0%} of their weight is in the last box, "
        f"{in_view:.0%} in this {right - left} px view"
    )
    caption += "" if layer is None else f", layer {layer + 1}"
    return View(look.finish(painter, caption), words, thumbnails)


def _sampler(look: Look, encoder: bool) -> Sampler:
    return partial(encoder_samples if encoder else query_samples, look.trace, look.query)


def _reach(look: Look, encoder: bool) -> float:
    """Over all layers and heads, so that the picture holds still while they are stepped through."""
    middle = np.array(place_of(look.trace, look.query))
    corners = QueryPath.of(look.trace, look.query).boxes.reshape(-1, 2)
    reach = max(1, 1.3 * np.abs(corners - middle).max())
    if samples := _sampler(look, encoder)(None, None):
        gaps = np.abs(samples.points - middle).max(1)
        most = np.quantile(gaps, _WEIGHT_IN_VIEW, weights=samples.weights, method="inverted_cdf")
        reach = max(reach, 1.15 * most)
    return float(reach)


def _paint(painter: Painter, samples: SampledPoints, origin: np.ndarray) -> None:
    """A point's area is its share of one head's weight in one layer."""
    groups = len(set(zip(samples.layers, samples.heads, strict=True)))
    small = painter.layout.width < 400
    size = painter.layout.width / (16 if small else 52)
    radii = np.maximum(size * np.sqrt(samples.weights * groups), 1 if small else 1.5 * painter.line)
    placed, start = painter.layout.place(samples.points), painter.layout.place(origin).tolist()
    colours = [_head_mark(head).colour for head in samples.heads]
    order = np.argsort(-radii)
    for row in order[: 0 if small else 16]:
        painter.draw.line([*start, *placed[row].tolist()], colours[row], max(1, painter.line // 2))
    for row in order:
        painter.draw.circle(
            placed[row].tolist(), radii[row], colours[row], "#000000", int(radii[row] > 2)
        )


def _head_mark(head: int) -> Mark:
    return Mark(f"head {head + 1}", HEAD_COLOURS[head % len(HEAD_COLOURS)], "dot")


def _weight_in(samples: SampledPoints, box: Sequence[float]) -> float:
    inside = (samples.points >= box[:2]) & (samples.points <= box[2:])
    return float(samples.weights[inside.all(1)].sum())
