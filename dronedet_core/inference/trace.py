"""What a model did with one image, stage by stage, in the original image's pixels."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from dronedet_core.boxes import to_xyxy
from dronedet_core.data.dataset import Category
from dronedet_core.inference.detections import Detections
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.outputs import Outputs, Predictions


@dataclass(frozen=True)
class CellMap:
    """One value for each cell of a feature map, which may overhang the image's right and bottom."""

    name: str  # in the papers' terms, such as "P2"
    values: np.ndarray  # (H, W)
    cell_size: tuple[float, float]  # width and height


@dataclass(frozen=True)
class Stage:
    """Every query's opinion at one point in the model. Row q is query q at every stage."""

    boxes: np.ndarray  # (Q, 4) xyxy, not clipped
    probabilities: np.ndarray  # (Q, K)
    image_size: tuple[int, int]  # width, height
    classes: tuple[Category, ...]

    def detections(self, threshold: float) -> Detections:
        """One box for each query, of its best class, clipped to the image and best first."""
        boxes = self.boxes.clip(0, np.array(self.image_size * 2, np.float32))
        scores, labels = self.probabilities.max(1), self.probabilities.argmax(1)
        found = Detections(boxes, scores, labels, np.arange(len(boxes)), self.classes)
        found = found[np.all(boxes[:, 2:] > boxes[:, :2], axis=1)].above(threshold)
        return found[np.argsort(-found.scores, kind="stable")]


@dataclass(frozen=True)
class DecoderStage:
    result: Stage
    points: np.ndarray  # (Q, heads, levels, points, 2) where each query looked, x and y
    weights: np.ndarray  # (Q, heads, levels, points), summing to 1 for each head


@dataclass(frozen=True)
class Trace:
    detections: Detections  # exactly what `predict` gives
    token_scores: list[CellMap]  # the best class probability of every token, by level
    query_points: np.ndarray  # (Q, 2) the centre of the token that each query came from
    query_levels: np.ndarray  # (Q,) its place in `token_scores`
    proposals: Stage  # the queries before the decoder
    layers: list[DecoderStage]
    gates: list[CellMap]  # EDF-FAM's mean gate: 1 keeps a level's own map. Empty without EDF-FAM


@dataclass(frozen=True)
class Readout:
    """Turns the outputs for one image into arrays in the original's pixels."""

    factors: Tensor  # (2,) original pixels for each input pixel
    image_size: tuple[int, int]
    classes: tuple[Category, ...]

    def points(self, xy: Tensor) -> np.ndarray:
        return (xy.cpu() * self.factors).numpy()

    def stage(self, predictions: Predictions) -> Stage:
        corners = self.points(to_xyxy(predictions.boxes[0]).unflatten(-1, (2, 2)))
        probabilities = predictions.logits[0].sigmoid().cpu().numpy()
        return Stage(corners.reshape(-1, 4), probabilities, self.image_size, self.classes)

    def cell_map(self, values: Tensor, stride: int, suffix: str = "") -> CellMap:
        width, height = (self.factors * stride).tolist()
        return CellMap(f"P{stride.bit_length() - 1}{suffix}", values.cpu().numpy(), (width, height))

    def trace(self, outputs: Outputs, gates: list[tuple[str, Tensor]], threshold: float) -> Trace:
        grid, selection = outputs.encoded.grid, outputs.selection
        strides = [level.stride for level in grid.levels]
        stride_of = {(level.height, level.width): level.stride for level in grid.levels}
        scores = grid.to_maps(selection.token_logits.amax(-1, keepdim=True).sigmoid())
        cells = grid.cells[selection.chosen[0]]
        layers = [
            DecoderStage(
                self.stage(layer.predictions),
                self.points(layer.samples.points[0]),
                layer.samples.weights[0].cpu().numpy(),
            )
            for layer in outputs.layers
        ]
        return Trace(
            detections=layers[-1].result.detections(threshold),
            token_scores=[self.cell_map(m[0, 0], s) for m, s in zip(scores, strides, strict=True)],
            query_points=self.points(cells[:, :2]),
            query_levels=np.searchsorted(strides, cells[:, 2].cpu().numpy()),
            proposals=self.stage(selection.proposals),
            layers=layers,
            gates=[
                self.cell_map(gate, stride_of[gate.shape[0], gate.shape[1]], f" {path}")
                for path, gate in gates
            ],
        )


@contextmanager
def recording_gates(model: nn.Module) -> Iterator[list[tuple[str, Tensor]]]:
    """Collect each EDF-FAM's path and its (H, W) mean gate for the first image, as they run."""
    gates: list[tuple[str, Tensor]] = []
    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, EDFFAM):
                path = name.split(".")[-2].replace("_", "-")

                def record(_: nn.Module, __: object, gate: Tensor, path: str = path) -> None:
                    gates.append((path, gate[0].mean(0)))

                hooks.enter_context(module.gate.register_forward_hook(record))
        yield gates
