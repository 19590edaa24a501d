"""A detector as one ONNX graph, from a frame's bytes to its boxes. The model itself is traced."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnxscript import opset20 as op
from onnxscript import optimizer
from torch import Tensor, nn

from dronedet_core.boxes import to_xyxy
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.preprocessing import padded, resize
from dronedet_core.inference.tiling import Size, plan_tiles
from dronedet_core.models.deformable_conv import DeformableConv

OUTPUTS = ("boxes", "scores", "labels", "queries")
_LUMINANCE = (19595 / 2**16, 38470 / 2**16, 7471 / 2**16)  # Pillow's weights, exact in fp32


class WholeFrame(nn.Module):
    """`Detector.predict` for an untiled frame of one size, in tensors of fixed shapes."""

    def __init__(self, detector: Detector, size: Size, black_hot: bool) -> None:
        super().__init__()
        self.model = copy.deepcopy(detector.model).cpu()
        for module in self.model.modules():
            if isinstance(module, DeformableConv):
                module.convolve = _deform_conv
        self.preprocessing, self.black_hot = detector.header.preprocessing, black_hot
        (self.tile,) = plan_tiles(size, self.preprocessing, tile=False).tiles

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:  # (H, W, 3) bytes -> `OUTPUTS`
        image = image.permute(2, 0, 1).float()
        if self.black_hot:
            image = 255 - image
        if self.preprocessing.grey:
            luminance = torch.tensor([_LUMINANCE]) @ image.flatten(1)
            image = (luminance + 0.5).floor().unflatten(1, image.shape[1:])
        image = self.preprocessing.normalise(resize(image / 255, *self.tile.resized))
        logits, boxes = self.model(padded(image, *self.tile.padded)[None]).final

        boxes = to_xyxy(boxes[0]) * torch.tensor(self.tile.factors.tolist() * 2)
        boxes = boxes.clamp(min=0).minimum(torch.tensor(self.tile.region[2:] * 2).float())
        scores, labels = logits[0].sigmoid().max(1)
        visible = (boxes[:, 2:] > boxes[:, :2]).all(1)
        scores, queries = scores.where(visible, -1).sort(descending=True, stable=True)
        return boxes[queries], scores, labels[queries], queries


def trace_graph(detector: Detector, size: Size, black_hot: bool) -> onnx.ModelProto:
    frame = torch.zeros(size[1], size[0], 3, dtype=torch.uint8)
    with torch.no_grad(), _quiet_exporter():
        program = torch.onnx.export(
            WholeFrame(detector, size, black_hot).eval().requires_grad_(False),
            (frame,),
            input_names=["image"],
            output_names=OUTPUTS,
            opset_version=op.version,
            custom_translation_table={
                torch.ops.aten.embedding_bag.padding_idx: _weighted_sum,
                torch.ops.aten.sort.stable: _stable_sort,
            },
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # The full optimiser's rewrite of clamps breaks GM-DETR's graph. Runtimes fuse the rest.
        optimizer.fold_constants(program.model, onnx_shape_inference=True)
        optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine's files
    return program.model_proto


def _deform_conv(features: Tensor, offset: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """ONNX's own operator, which ONNX Runtime runs twice as fast as a gather of four cells."""
    return torch.onnx.ops.symbolic(
        "DeformConv",
        (features, weight, offset, None, mask),
        {"pads": [1, 1, 1, 1]},
        dtype=features.dtype,
        shape=(len(features), len(weight), *features.shape[2:]),
        version=op.version,
    )


def _weighted_sum(
    weight: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Any, ...]:
    """`embedding_bag`, whose stock translation is a loop. Our bags are all of one length.

    With attention's many taps in each sum, ONNX Runtime runs this faster than GridSample.
    """
    sums = offsets.shape[0]
    rows = op.Gather(weight, op.Reshape(indices, _integers(sums, -1)))  # (sums, taps, C)
    total = op.MatMul(op.Reshape(per_sample_weights, _integers(sums, 1, -1)), rows)
    for_backward = (op.Identity(offsets) for _ in range(3))
    return op.Reshape(total, _integers(sums, -1)), *for_backward


def _stable_sort(
    self: Any, stable: bool = True, dim: int = -1, descending: bool = False
) -> tuple[Any, Any]:
    """ONNX's TopK keeps ties in their order."""
    return op.TopK(self, _integers(self.shape[dim]), axis=dim, largest=descending)


def _integers(*values: int) -> Any:
    return op.Constant(value_ints=values)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its warnings are for those who write models, and users can do nothing about them."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
