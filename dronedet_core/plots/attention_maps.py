"""Maps of where a model looked (GM-DETR, Figures 9 and 12; Drone-DETR, Figure 13)."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from dronedet_core.analysis.attention import encoder_attention, encoder_attention_from
from dronedet_core.analysis.comparison import Run
from dronedet_core.inference.trace import CellMap, Trace
from dronedet_core.plots.bar import ColourBar
from dronedet_core.plots.painter import CHOSEN, Look, Painter, Thumbnail, View, counted, lacks_part
from dronedet_core.plots.sampling_points import draw_sampling

ATTENTION = ColourBar("share of the peak")
MOST_CROPS = 9
_GATE_OPACITY = 0.7

# Summing millions of points takes longer than drawing, so a run keeps its last few sums.
_encoder_sums: WeakKeyDictionary[Run, Callable[..., CellMap]] = WeakKeyDictionary()


def draw_encoder(
    look: Look, layer: int | None = None, head: int | None = None, from_query: bool = False
) -> View:
    """What all tokens attended to, or else the chosen query's token alone."""
    trace, caption = look.side.run.trace, "Encoder attention"
    if trace is None:
        return look.lacking(caption)
    if from_query and trace.filtered:
        return draw_sampling(look, layer, head, encoder=True)
    if why := lacks_part(trace, True, layer, head):
        return look.lacking(caption, why)
    if from_query:
        cells = encoder_attention_from(trace, look.query, layer, head)
        caption += f" from query {look.query}"
    else:
        summed = lru_cache(maxsize=4)(partial(encoder_attention, trace))
        cells = _encoder_sums.setdefault(look.side.run, summed)(layer, head)
    assert cells is not None  # AIFI drops no token
    caption += "" if layer is None else f", layer {layer + 1}"
    caption += "" if head is None else f", head {head + 1}"
    words = "Deformable attention, weighted by each token's salience"
    if not trace.filtered:
        window = trace.aifi[0].window
        within = f", within windows of {window}×{window} cells" if window else ""
        words = f"AIFI's attention, on {cells.cell_size[0]:.0f} px cells{within}"
    cells = replace(cells, values=cells.values / (cells.values.max() or 1))
    return _draw_heat(look, cells, ATTENTION, caption, words)


def draw_activation(look: Look, cells: CellMap, detections: int | None = None) -> View:
    """`cells` is an `activation_map` of the chosen query, or else of so many detections."""
    of = f"query {look.query}" if detections is None else counted(detections, "detection")
    caption, raised = f"{cells.name}, for {of}", np.sort(cells.values[cells.values > 0])
    if detections == 0:
        return look.lacking(
            caption, "No detection reaches the threshold; choose one query instead."
        )
    if not len(raised):
        return look.lacking(caption, f"No cell of this layer raised the score of {of}.")
    # A cell for each detection reaches the top colour, so that one outlier hides none of them.
    scale = ColourBar("evidence", high=float(raised[-(detections or 1) :][0]))
    row, column = np.unravel_index(cells.values.argmax(), cells.values.shape)
    x, y = (np.array([column, row]) + 0.5) * cells.cell_size
    return _draw_heat(look, cells, scale, caption, f"For {of}; the peak is at {x:.0f}, {y:.0f}")


def gate_names(trace: Trace) -> list[str]:
    """From P2 to P5, and at one level in the order that they run."""
    return sorted((gate.name for gate in trace.gates), key=lambda name: name.split()[0])


def draw_gate(look: Look, name: str) -> View:
    """Each gate has a scale of its own, since they vary little around different means."""
    trace, caption = look.side.run.trace, "EDF-FAM's gates"
    if trace is None:
        return look.lacking(caption)
    if not trace.gates:
        return look.lacking(
            caption, "This model has no EDF-FAM; choose drone-detr-nano-sky to see its gates."
        )
    gates = {gate.name: gate for gate in trace.gates}
    if name not in gates:
        return look.lacking(caption, f"This model has no gate at {name}.")

    def paint(painter: Painter, gate: CellMap) -> ColourBar:
        scale = ColourBar("gate", float(gate.values.min()), float(gate.values.max()))
        painter.heat(gate, scale, _GATE_OPACITY)
        return scale

    thumbnails = []
    for each in gate_names(trace):
        paint(small := Painter.small(look.subject.pixels, look.lens), gates[each])
        short = each.replace("top-down", "↓").replace("bottom-up", "↑")
        thumbnails.append(Thumbnail(small.picture, short, ("gate", each), each == name, each))
    scale = paint(painter := look.painter(), gates[name])
    words = f"The gate at {name} runs from {scale.low:.2f} to {scale.high:.2f}, as a channel mean"
    return View(look.finish(painter, f"EDF-FAM's gate at {name}", scale), words, thumbnails)


def slot_names(trace: Trace) -> list[str]:
    """Numbered, since a class may itself be called "background"."""
    return [f"Slot {number}: {name}" for number, name in enumerate(trace.memory_slots, 1)]


def draw_memory(look: Look, slot: str, layer: int | None = None) -> View:
    """Each query, coloured by the share of its self-attention that went to one slot."""
    trace, caption = look.side.run.trace, "Attention to memory"
    if trace is None:
        return look.lacking(caption)
    if not trace.memory_slots:
        return look.lacking(
            caption, "This model has no memory; choose gm-detr-nano-sky to see one."
        )
    if slot not in slot_names(trace):
        return look.lacking(caption, "This model's memory has no such slot.")
    if why := lacks_part(trace, False, layer):
        return look.lacking(caption, why)
    layers = trace.layers if layer is None else [trace.layers[layer]]
    by_layer = [each.memory_attention for each in layers if each.memory_attention is not None]
    shares = np.mean(by_layer, axis=0)[:, slot_names(trace).index(slot)]
    painter, scale = look.painter(), ColourBar("share")
    painter.query_dots(trace.query_points, shares, scale)
    _point_out(look, painter)
    caption = slot + ("" if layer is None else f", layer {layer + 1}")
    words = f"The mean query gives this slot {shares.mean():.0%} of its self-attention"
    return View(look.finish(painter, caption, scale), words)


def _draw_heat(look: Look, cells: CellMap, scale: ColourBar, caption: str, words: str) -> View:
    """With close-ups of the chosen query, then of the best detections."""
    painter, found = look.painter(), look.side.found
    painter.heat(cells, scale)
    _point_out(look, painter)
    last, thumbnails = look.trace.layers[-1].result, []
    queries = found.queries[:MOST_CROPS].tolist()
    for query in queries if look.query in queries else [look.query, *queries[: MOST_CROPS - 1]]:
        small = Painter.small(look.subject.pixels, look.lens, last.boxes[query])
        small.heat(cells, scale)
        small.boxes({CHOSEN: last.boxes[query, None]})
        score = f"{last.probabilities[query].max():.2f}"
        more = f"Query {query}, with the score {score}"
        thumbnails.append(
            Thumbnail(small.picture, score, ("query", query), query == look.query, more)
        )
    return View(look.finish(painter, caption, scale), words, thumbnails)


def _point_out(look: Look, painter: Painter) -> None:
    box = look.trace.layers[-1].result.boxes[look.query]
    painter.boxes({CHOSEN: box[None]})
    painter.point_at(box)
