"""The lesson on GRE: what a token reads in a crowd, and how its box weighs what it reads."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from dronedet_core.analysis.attention import encoder_samples, splat
from dronedet_core.analysis.overlaps import touching
from dronedet_core.analysis.query_choice import centres
from dronedet_core.data.dataset import Frame
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.trace import CellMap
from dronedet_core.models.gre import geometric_relation
from dronedet_core.plots.ablations import OURS, PAPERS
from dronedet_core.plots.bar import PAPER, ColourBar, font, under
from dronedet_core.plots.charts import chart
from dronedet_core.plots.marks import DETECTED, Mark
from dronedet_core.widgets.close_ups import LABELLED, Captioned, close_up, sheet, view

TOKEN, NEIGHBOUR = Mark("token", "#D55E00", "dot"), Mark("neighbour", "#F0E442", "dashed")
ITS_BOX = Mark("its box", "#FFFFFF")
_READ = ColourBar("weight, of the peak")
_COLUMNS = 4
_STEPS = 64  # across a map of a head's preference


def draw_crowding(detector: Detector, frame: Frame, simulated: bool) -> Image.Image:
    """The closest pairs of objects: what was detected, and what a token on one of them read."""
    trace, boxes = detector.trace(frame.read()), frame.objects.boxes
    found: list[Captioned] = []
    read: list[Captioned] = []
    for own, other in _closest_pairs(boxes)[:_COLUMNS]:
        both = np.append(boxes[[own, other], :2].min(0), boxes[[own, other], 2:].max(0))
        left, right = (close_up(trace.pixels, both, _COLUMNS) for _ in range(2))
        left.boxes({LABELLED: boxes, DETECTED: trace.detections.boxes})
        x, y = centres(boxes[own]).tolist()
        words = "This token was dropped"
        if samples := encoder_samples(trace, (x, y)):
            cells = splat(trace, samples)
            right.heat(cells, replace(_READ, high=cells.values.max()))
            inside = touching(np.tile(samples.points, 2), boxes[own, None])[0]
            words = f"{1 - samples.weights[inside].sum():.0%} falls outside its own box"
        right.boxes({NEIGHBOUR: boxes[other, None], LABELLED: boxes[own, None]})
        right.marked_dots(np.array([[x, y]]), TOKEN, 4)
        found.append((left, ""))
        read.append((right, words))
    rows = {"The closest pairs": found, "What the token under the dot reads in the encoder": read}
    return sheet(rows, detector.name, simulated, [LABELLED, NEIGHBOUR, DETECTED, TOKEN], _READ)


@dataclass(frozen=True)
class Token:
    """One token as it enters GRE in one encoder layer. Lengths are in cells."""

    gap: Tensor  # (M, P, 2) to each head's sampling points
    size: Tensor  # (2,) of the box that it predicts
    to_centre: Tensor  # (2,) of that box
    content_weights: Tensor  # (M, P)
    weights: Tensor  # (M, P) what the layer went on to use
    embed: nn.Module
    relation: nn.Module

    @classmethod
    def on_largest(cls, detector: Detector, frame: Frame, layer: int = 0) -> Self:
        """The kept token that is nearest to the centre of the frame's largest object."""
        attention = detector.model.get_submodule(f"encoder.layers.{layer}.attention")
        sampler, relation = map(attention.get_submodule, ("sampler", "relation"))
        seen: list = []
        with (
            attention.register_forward_pre_hook(lambda _, inputs: seen.append(inputs)),
            sampler.register_forward_hook(lambda _, __, samples: seen.append(samples)),
            relation.register_forward_hook(lambda _, __, weights: seen.append(weights)),
        ):
            tile = detector.trace(frame.read(), tile=False).tiling.tiles[0]
        (_, cells, _, _, relations), samples, weights = seen
        middle = centres(frame.objects.boxes[frame.objects.areas.argmax()]) / tile.factors
        row = int((cells[0, :, :2] - torch.from_numpy(middle)).norm(dim=1).argmin())
        gap = (samples.points[0, row].flatten(1, 2) - cells[0, row, :2]) / cells[0, row, 2:]
        box = relations.size[0, row], relations.to_centre[0, row]
        both = samples.weights[0, row].flatten(1), weights[0, row].flatten(1)
        return cls(gap, *box, *both, relations.embed, relation)

    @torch.inference_mode()
    def relation_weights(self) -> Tensor:
        """(M, P): eq. 16 alone. Averaged with content weights of zero, it comes out halved."""
        embedded = self.embed(geometric_relation(self.gap, self.size, self.to_centre))
        nothing = torch.zeros_like(self.gap[..., 0])
        return (
            2
            * self.relation(nothing[None, None, :, None], embedded[None, None, :, None])[0, 0, :, 0]
        )

    def preference(self, reach: float) -> np.ndarray:
        """(M, y, x): log₂ of the weight that a point there would get, over the median's."""
        steps = ((torch.arange(_STEPS) + 0.5) / _STEPS * 2 - 1) * reach
        everywhere = torch.cartesian_prod(steps, steps).flip(1).expand(len(self.gap), -1, -1)
        logs = replace(self, gap=everywhere).relation_weights().clamp(min=1e-30).log2()
        return (logs - logs.median(1, keepdim=True).values).view(-1, _STEPS, _STEPS).numpy()


def draw_relation_weights(
    token: Token, width: float, height: float, off_centre: float, simulated: bool
) -> Image.Image:
    """Give `token` another box, in which it lies `off_centre` of the width to the right."""
    size = torch.tensor([width, height], dtype=torch.float32)
    moved = replace(token, size=size, to_centre=size * torch.tensor([-off_centre, 0]))
    reach = max(6, 1.15 * float(token.gap.abs().max()))
    # The predicted box sets the scale, so that colours keep their meaning as the box changes.
    most = float(np.quantile(np.abs(token.preference(reach)), 0.99))
    scale, row = ColourBar("log₂ weight", -most, most), []

    def place(cells: Tensor) -> np.ndarray:
        return (cells.numpy() / reach + 1) * _STEPS / 2

    blank, heads = np.zeros((_STEPS, _STEPS, 1), np.uint8), len(token.gap)
    corners = torch.cat([moved.to_centre - size / 2, moved.to_centre + size / 2])
    for head, preference in enumerate(moved.preference(reach)):
        painter = view(blank, (0, 0, _STEPS, _STEPS), max(heads, _COLUMNS))
        painter.heat(CellMap("", preference, (1, 1)), scale, opacity=1)
        painter.boxes({ITS_BOX: place(corners)[None]})
        painter.marked_dots(place(torch.zeros(1, 2)), TOKEN, 4)
        for number, spot in enumerate(painter.layout.place(place(token.gap[head])).tolist(), 1):
            painter.draw.circle(spot, 7, PAPER, "white")
            painter.draw.text(spot, str(number), "white", font(11), anchor="mm")
        row.append((painter, f"Head {head + 1}"))
    title = f"A box of {width:.1f}×{height:.1f} cells"
    maps = sheet({"": row}, title, simulated, [TOKEN, ITS_BOX], scale)
    return under(maps, _weight_bars(token, moved))


def _weight_bars(token: Token, moved: Token) -> Image.Image:
    heads, points = token.weights.shape
    x = (np.arange(heads)[:, None] * (points + 1) + np.arange(points)).ravel()
    with chart(600, 170) as drawn:
        axes = drawn.figure.add_axes((0.06, 0.15, 0.93, 0.67))
        axes.bar(x - 0.2, token.content_weights.ravel(), 0.4, color=OURS, label="from content")
        axes.bar(
            x + 0.2, moved.relation_weights().ravel(), 0.4, color=PAPERS, label="from this box"
        )
        predicted = token.relation_weights().ravel()
        axes.plot(x + 0.2, predicted, "_", color="white", label="from the predicted box")
        axes.set_xticks(x, [str(place % (points + 1) + 1) for place in x])
        axes.set(ylim=(0, 1), yticks=(0, 0.5, 1), xlim=(-0.7, x[-1] + 0.7))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        return drawn.picture()


def _closest_pairs(boxes: np.ndarray) -> list[tuple[int, int]]:
    """Closest for their size first, with no object twice. A lone object is paired with itself."""
    sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    gaps = np.hypot(*(centres(boxes)[:, None] - centres(boxes)).T) / (sides + sides[:, None])
    pairs: list[tuple[int, int]] = []
    for own, other in sorted(combinations(range(len(boxes)), 2), key=lambda pair: gaps[pair]):
        if not any(own in pair or other in pair for pair in pairs):
            pairs.append((own, other))
    return pairs or [(0, 0)]
