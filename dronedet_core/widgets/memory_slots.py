"""The lesson on memory: what a detector doubts, what it has banked, and life without a slot."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import repeat
from operator import itemgetter

import ipywidgets
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from dronedet_core.analysis.matching import match
from dronedet_core.data.dataset import Dataset, Frame, spread_indices
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.trace import Trace
from dronedet_core.models.memory import BANK_SIZE, MASA
from dronedet_core.plots.ablations import OURS, PAPERS
from dronedet_core.plots.attention_maps import slot_names
from dronedet_core.plots.bar import under
from dronedet_core.plots.charts import chart
from dronedet_core.plots.marks import FALSE, FOUND, Mark
from dronedet_core.widgets.close_ups import Captioned, close_up, sheet

WHOLE_MEMORY, AS_SWITCHED = Mark("whole memory", OURS), Mark("as switched", PAPERS, "dashed")
_COLUMNS = 6


@contextmanager
def slots_off(detector: Detector, slots: Collection[int]) -> Iterator[None]:
    """Inside the block, no query can attend to these slots."""

    def hide(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (scores,) = inputs  # (B, M, Q, Q + S)
        columns = torch.tensor([scores.shape[2] + slot for slot in slots], dtype=torch.long)
        return scores.index_fill(-1, columns.to(scores.device), -torch.inf)

    with ExitStack() as hooks:
        for module in detector.model.modules():
            if isinstance(module, MASA):
                hooks.enter_context(module.softmax.register_forward_pre_hook(hide))
        yield


def draw_doubts(detector: Detector, dataset: Dataset) -> Image.Image:
    """The finds that score highest and lowest, and the false alarms that score highest."""
    right: list[tuple[float, np.ndarray, np.ndarray]] = []
    wrong: list[tuple[float, np.ndarray, np.ndarray]] = []
    for frame in dataset.frames:
        found = detector.predict(pixels := frame.read(), SCORING_THRESHOLD)
        matches = match(found, frame, dataset.classes, "centre")
        for kept, which in ((right, matches.found), (wrong, matches.false)):
            kept += zip(found.scores[which], repeat(pixels), found.boxes[which], strict=False)

    def row(seen: list, mark: Mark, highest: bool) -> list[Captioned]:
        shown: list[Captioned] = []
        for score, pixels, box in sorted(seen, key=itemgetter(0), reverse=highest)[:_COLUMNS]:
            painter = close_up(pixels, box, _COLUMNS)
            painter.boxes({mark: box[None]})
            shown.append((painter, f"score {score:.2f}"))
        return shown

    rows = {
        "Objects that it is surest of": row(right, FOUND, True),
        "Objects that it doubts most": row(right, FOUND, False),
        "Its surest mistakes": row(wrong, FALSE, True),
    }
    return sheet(rows, f"{detector.name}, threshold {detector.threshold:g}", dataset.simulated)


def draw_bank(bank: Tensor, slots: Sequence[str]) -> Image.Image:
    """How alike each two of the (S, 32, C) banked tokens are."""
    tokens = F.normalize(bank.flatten(0, 1), dim=1)
    with chart(400, 250) as drawn:
        axes = drawn.figure.add_axes((0.24, 0.23, 0.66, 0.73))
        shown = axes.imshow(tokens @ tokens.T, vmin=-1, vmax=1, interpolation="nearest")
        middles = (np.arange(len(slots)) + 0.5) * BANK_SIZE - 0.5
        axes.set_xticks(middles, slots, rotation=25, ha="right", size=8)
        axes.set_yticks(middles, slots, size=8)
        drawn.figure.colorbar(shown, label="cosine similarity", ticks=(-1, 0, 1))
        return drawn.finish("Each banked token against every other")


class Switchboard:
    """Compares one frame's trace with the whole memory to its trace with some slots off."""

    def __init__(self, detector: Detector, frame: Frame, simulated: bool) -> None:
        self.detector, self.simulated = detector, simulated
        self.whole = detector.trace(frame.read())
        self.slots = slot_names(self.whole)
        # The detections, or else the best of the rest: always the same ones, so that they compare.
        ranked = self.whole.layers[-1].result.detections(0)
        self.followed = ranked[: max(len(self.whole.detections), _COLUMNS)]

    def switches(self) -> dict[str, ipywidgets.Checkbox]:
        """One for each slot. All start off, which shows the most."""
        return {
            name: ipywidgets.Checkbox(False, description=name, indent=False) for name in self.slots
        }

    def draw(self, **on: bool) -> Image.Image:
        off = [place for place, name in enumerate(self.slots) if not on[name]]
        with slots_off(self.detector, off):
            switched = self.detector.trace(self.whole.pixels)
        (before, after), row = (t.layers[-1].result for t in (self.whole, switched)), []
        for query in self.followed.queries[spread_indices(len(self.followed), _COLUMNS)]:
            painter = close_up(self.whole.pixels, before.boxes[query], _COLUMNS)
            boxes = before.boxes[query, None], after.boxes[query, None]
            painter.boxes({WHOLE_MEMORY: boxes[0], AS_SWITCHED: boxes[1]})
            old, new = before.probabilities[query], after.probabilities[query]
            names = dict.fromkeys(self.detector.classes[each.argmax()] for each in (old, new))
            row.append((painter, f"{' → '.join(names)}\n{old.max():.2f} → {new.max():.2f}"))
        title = "Off: " + (", ".join(self.whole.memory_slots[place] for place in off) or "nothing")
        crops = sheet({"": row}, title, self.simulated, [WHOLE_MEMORY, AS_SWITCHED])
        return under(crops, self._charts(switched))

    def _charts(self, switched: Trace) -> Image.Image:
        names = [*self.whole.memory_slots, "the queries"]
        with chart(600, 230) as drawn:
            shares = drawn.figure.add_axes((0.17, 0.2, 0.33, 0.75))
            for trace, shift, colour in ((self.whole, -0.2, OURS), (switched, 0.2, PAPERS)):
                layers = np.array([layer.memory_attention for layer in trace.layers])
                slots = 100 * layers[:, self.followed.queries].mean((0, 1))
                places = np.arange(len(names)) + shift
                bars = shares.barh(places, [*slots, 100 - slots.sum()], 0.4, color=colour)
                shares.bar_label(bars, fmt="%.0f", padding=2)
            shares.set_yticks(range(len(names)), names)
            shares.set(xlim=(0, 112), xlabel="Where detections attend, %")
            shares.invert_yaxis()

            scores = drawn.figure.add_axes((0.64, 0.2, 0.33, 0.75))
            old, new = (t.layers[-1].result.probabilities.max(1) for t in (self.whole, switched))
            scores.axhline(0, color=OURS, linewidth=1)
            scores.plot(old, new - old, "o", color=PAPERS, markersize=3)
            most = max(0.05, 1.1 * np.abs(new - old).max())
            scores.set(xlim=(0, 1), xlabel="Score with the whole memory")
            scores.set(ylim=(-most, most), ylabel="Change in score")
            return drawn.picture()
