"""The lesson on CAS and BBS: what salience is taught, and which tokens it then keeps."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dronedet_core.analysis.attention import token_salience
from dronedet_core.analysis.module_measures import keeps_a_token
from dronedet_core.analysis.overlaps import touching
from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.dataset import Frame
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.trace import CellMap, FilteredTokens, Trace
from dronedet_core.models.bbs import balanced_priority
from dronedet_core.models.cas import TokenGeometry
from dronedet_core.models.outputs import Filtering
from dronedet_core.models.pyramid import Grid, Level
from dronedet_core.models.salience import share_of
from dronedet_core.plots.bar import PAPER, ColourBar, font
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.painter import Painter
from dronedet_core.training.salience_loss import salience_targets
from dronedet_core.training.targets import Targets
from dronedet_core.training.token_assignment import assign_tokens
from dronedet_core.widgets.close_ups import LABELLED, close_up, sheet, view

THETA, SALIENCE = ColourBar("θ"), ColourBar("salience")
KEPT, FOCUS = Mark("kept", "#D55E00", "dot"), Mark("focus", "#D55E00", "dot")
CENTRE, BOUNDARY = Mark("centre", "#E69F00", "dot"), Mark("boundary", "#56B4E9", "dot")
GUESSED = Mark("a token's guess", "#F0E442", "dashed")
CELLS, STRIDE = 11, 4  # of the made-up map that targets are shown on
_MIDDLE = CELLS * STRIDE / 2
_NEIGHBOURHOOD = 128  # pixels across a view of several objects

Pair = tuple[float, float]


def target_map(size: Pair, focus: Pair | None = None) -> Tensor:
    """θ (11, 11) for a box in the map's middle: CAS's, or with no `focus` Salience DETR's."""
    grid = Grid((Level(CELLS, CELLS, STRIDE, 0),), (CELLS * STRIDE,) * 2, torch.device("cpu"))
    targets = Targets.of([torch.tensor(_box(size))[None]], [torch.tensor([0])])
    unused = torch.zeros(1, CELLS**2, 2)
    geometry = TokenGeometry(unused, unused, unused + torch.tensor(focus)) if focus else None
    filtering = Filtering(unused[..., 0], geometry, None, [])
    return salience_targets(assign_tokens(targets, grid), targets, filtering).view(CELLS, CELLS)


def draw_huddle(size: Pair = (32, 24), count: int = 21) -> Image.Image:
    """The baseline's target, and the tokens that a scorer which had learned it would keep."""
    theta = target_map(size)
    best = np.unravel_index(theta.flatten().topk(count).indices.numpy(), theta.shape)
    kept = _diagram(theta, size, figures=False)
    kept.marked_dots((np.c_[best[1], best[0]] + 0.5) * STRIDE, KEPT, 8)
    row = [(_diagram(theta, size), "θ for each token"), (kept, f"The {count} with the highest θ")]
    return sheet({"": row}, "Salience DETR's target", marks=[LABELLED, KEPT], scale=THETA)


def draw_targets(focus_x: float, focus_y: float, width: float, height: float = 24) -> Image.Image:
    size, focus = (width, height), (focus_x, focus_y)
    cas = _diagram(target_map(size, focus), size)
    spot = cas.layout.place(_MIDDLE + np.multiply(focus, size))
    cas.draw.circle(spot.tolist(), 19, outline=FOCUS.colour, width=4)
    row = [
        (_diagram(target_map(size), size), "Salience DETR: Euclidean, from the centre"),
        (cas, "CAS: Chebyshev, from the focus"),
    ]
    return sheet({"": row}, f"A box of {width}×{height} px", marks=[LABELLED, FOCUS], scale=THETA)


def draw_salience(trace: Trace, simulated: bool) -> Image.Image:
    """The finest level's scores, beside the tokens that were kept."""
    tokens = filtered(trace)
    scored, kept = (view(trace.pixels, (0, 0, *trace.tiling.image_size), 2) for _ in range(2))
    scored.heat(tokens.salience[0], SALIENCE)
    kept.marked_dots(tokens.points, KEPT, 1)
    total = sum(level.values.size for level in tokens.salience)
    row = [(scored, f"{total:,} tokens are scored"), (kept, f"{len(tokens.points):,} are kept")]
    return sheet({"": row}, "The token filter", simulated, [KEPT], SALIENCE)


def draw_foci(trace: Trace, frame: Frame, simulated: bool) -> Image.Image:
    """The largest objects: their salience, and what the most salient token on each believes."""
    tokens, scored, guessed = filtered(trace), [], []
    assert tokens.boxes is not None and tokens.foci is not None, "the model lacks CAS"
    salience = token_salience(tokens)
    for box in frame.objects.boxes[np.argsort(-frame.objects.areas)[:5]]:
        heat, guess = (close_up(trace.pixels, box, 5) for _ in range(2))
        heat.heat(tokens.salience[0], SALIENCE)
        for painter in (heat, guess):
            painter.boxes({LABELLED: box[None]})
        if len(inside := _within(tokens.points, box[None])):
            best = inside[salience[inside].argmax()]
            guess.boxes({GUESSED: tokens.boxes[best, None]})
            guess.marked_dots(tokens.foci[best, None], FOCUS, 4)
        scored.append((heat, ""))
        guessed.append((guess, f"{len(inside)} kept tokens inside"))
    rows = {"Salience": scored, "The box and the focus that the most salient token gives": guessed}
    return sheet(rows, "The largest objects", simulated, [LABELLED, GUESSED, FOCUS], SALIENCE)


class Dealer:
    """Scores a frame's tokens once, then deals them at any boundary ratio and budget."""

    def __init__(self, detector: Detector, frame: Frame, simulated: bool) -> None:
        keep_all = {"encoder.level_shares": [1] * len(detector.model.strides)}
        self.trace = detector.changed(keep_all).trace(frame.read(), tile=False)
        self.tokens, self.objects, self.simulated = filtered(self.trace), frame.objects, simulated
        assert self.tokens.centre is not None, "the model lacks BBS"
        self.centre = self.tokens.centre

    def deal(self, boundary_ratio: float | None, budget: float) -> np.ndarray:
        """The rows of `tokens` that fit in `budget` per cent; with no ratio, by salience alone."""
        priority = torch.from_numpy(token_salience(self.tokens))[None]
        if boundary_ratio:
            priority = balanced_priority(priority, torch.tensor(self.centre)[None], boundary_ratio)
        return priority[0].topk(share_of(priority.numel(), budget / 100)).indices.numpy()

    def draw(self, boundary_ratio: float, budget: float) -> Image.Image:
        boxes, row = self.objects.boxes, []
        near = np.abs(centres(boxes)[:, None] - centres(boxes)).max(-1) < 0.4 * _NEIGHBOURHOOD
        busiest = boxes[(near @ self.objects.areas).argmax()]
        for name, ratio in (("By salience alone", None), ("With BBS", boundary_ratio)):
            kept = self.deal(ratio, budget)
            points, centre = self.tokens.points[kept], self.centre[kept]
            painter = close_up(self.trace.pixels, busiest, 2, _NEIGHBOURHOOD)
            painter.boxes({LABELLED: boxes})
            painter.marked_dots(points[~centre], BOUNDARY, 2.5)
            painter.marked_dots(points[centre], CENTRE, 4.5)
            dealt = replace(self.tokens, points=points, tiles=self.tokens.tiles[kept])
            served = keeps_a_token(dealt, self.objects, [100]).sum()
            words = (
                f"{name}, in the whole frame:\n"
                f"{centre.sum():,} centre and {(~centre).sum():,} boundary tokens\n"
                f"{len(_within(points, boxes)):,} lie on objects; "
                f"{served} of {len(boxes)} objects keep one"
            )
            row.append((painter, words))
        title = f"Keeping {budget:g}% of the tokens"
        return sheet({"": row}, title, self.simulated, [LABELLED, CENTRE, BOUNDARY])


def filtered(trace: Trace) -> FilteredTokens:
    assert trace.filtered, "the model has no sparse encoder"
    return trace.filtered


def _within(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return np.unique(touching(np.tile(points, 2), boxes)[0])


def _box(size: Pair) -> np.ndarray:
    return _MIDDLE + np.array([*np.negative(size), *size]) / 2


def _diagram(theta: Tensor, size: Pair, figures: bool = True) -> Painter:
    side = CELLS * STRIDE
    painter = view(np.zeros((side, side, 1), np.uint8), (0, 0, side, side), 2)
    painter.heat(CellMap("θ", theta.numpy(), (STRIDE, STRIDE)), THETA, opacity=1)
    painter.boxes({LABELLED: _box(size)[None]})
    for row, column in theta.nonzero().tolist() if figures else []:
        value, spot = theta[row, column], painter.layout.place(np.add([column, row], 0.5) * STRIDE)
        style: dict = {"anchor": "mm", "stroke_width": 2, "stroke_fill": PAPER}
        painter.draw.text(spot.tolist(), f"{value:.2f}", "white", font(12), **style)
    return painter
