"""Grad-CAM, HiResCAM and LayerCAM: which cells of a layer made a detection's score."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from dronedet_core.analysis.attention import checked_query
from dronedet_core.errors import InputError
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.readout import level_name
from dronedet_core.inference.stitching import add_tile, blank_map
from dronedet_core.inference.trace import CellMap, Trace
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.fcaf import FCAF, TopDownNeck
from dronedet_core.models.hybrid_encoder import HybridEncoder
from dronedet_core.models.outputs import Encoded, Outputs
from dronedet_core.models.path_aggregation import PathAggregation

Method = Literal["HiResCAM", "LayerCAM", "GradCAM"]  # as the grad-cam package names them
METHODS: tuple[Method, ...] = get_args(Method)


@dataclass(frozen=True)
class _Layer:
    module: nn.Module
    strides: tuple[int, ...]  # of the maps that it gives, finest first


def layer_names(detector: Detector) -> list[str]:
    """The layers that a map can be drawn at, in the order that they run, by the papers' names."""
    return list(_layers(detector))


def default_layer(detector: Detector) -> str:
    """The finest map after the encoder's attention, such as "EDF-FAM P2 top-down".

    Coarser cells dwarf a tiny object, and earlier layers' gradients are scattered by attention.
    """
    *inner, (output, _) = _layers(detector).items()
    if not isinstance(detector.model.encoder.paths, PathAggregation):
        return output
    return [name for name, layer in inner if layer.strides[0] == detector.model.strides[0]][-1]


def activation_map(
    detector: Detector,
    trace: Trace,
    query: int | None = None,
    method: Method = "HiResCAM",
    layer: str | None = None,
) -> CellMap:
    """From 0 to 1, the evidence for one query's best class, or for all of `trace.detections`.

    `trace` is this detector's. The model runs again on each tile that holds such a query.
    """
    layers, name = _layers(detector), layer or default_layer(detector)
    if name not in layers:
        raise InputError(f"{detector.name} has no layer {name!r}; choose from {', '.join(layers)}.")
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}; choose from {', '.join(METHODS)}.")
    import pytorch_grad_cam  # here, because it brings OpenCV and scikit-learn with it

    # Only its formula is used. Its own pass would leave gradients on the shared weights, and would
    # scale each tile's map separately.
    formula = getattr(pytorch_grad_cam, method)(detector.model, target_layers=[])
    queries = trace.detections.queries if query is None else np.array([checked_query(trace, query)])
    strides = layers[name].strides
    heat = blank_map(f"{method} at {name}", strides[0], trace.tiling)
    for index in np.unique(trace.query_tiles[queries]):
        own = queries[trace.query_tiles[queries] == index]
        pairs = _maps_and_gradients(detector, trace, layers[name].module, index, own)
        for (maps, gradients), stride in zip(pairs, strides, strict=True):
            evidence = formula.get_cam_image(None, None, None, maps, gradients, False)[0]
            add_tile(heat, evidence.clip(0), stride, trace.tiling.tiles[index], core=False)
    return replace(heat, values=heat.values / (heat.values.max() or 1))


def _maps_and_gradients(
    detector: Detector, trace: Trace, module: nn.Module, tile: int, queries: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each (1, C, H, W) map that `module` gives for a tile, and the gradient of the logits."""
    leaves: list[Tensor] = []

    def start_graph(_: nn.Module, __: object, output: Tensor | Encoded) -> Tensor | Encoded:
        torch.set_grad_enabled(True)  # what came before this layer needs no graph
        if isinstance(output, Encoded):
            leaves.append(output.tokens.detach().requires_grad_())
            return replace(output, tokens=leaves[0])
        leaves.append(output.detach().requires_grad_())
        return leaves[0]

    with torch.inference_mode(False), torch.no_grad():
        images = trace.tiling.tiles[tile].input(trace.pixels, detector.header.preprocessing)
        with detector.lock, module.register_forward_hook(start_graph):
            outputs: Outputs = detector.model(images.to(detector.device))
        (gradient,) = torch.autograd.grad(_logits(outputs, trace, tile, queries).sum(), leaves)
    maps, gradients = (
        outputs.encoded.grid.to_maps(each) if each.ndim == 3 else [each]
        for each in (leaves[0].detach(), gradient)
    )
    return [(a.cpu().numpy(), b.cpu().numpy()) for a, b in zip(maps, gradients, strict=True)]


def _logits(outputs: Outputs, trace: Trace, tile: int, queries: np.ndarray) -> Tensor:
    """Each query's last logit, plus its token's: models cut the gradient between the two."""
    traced = trace.layers[-1].result.probabilities
    in_tile, final = traced[trace.query_tiles == tile], outputs.final.logits[0]
    rows = queries - np.searchsorted(trace.query_tiles, tile)
    again = final.detach().sigmoid().cpu().numpy()
    if again.shape != in_tile.shape or not np.allclose(again[rows], in_tile[rows], atol=1e-3):
        raise InputError("This trace was made by another detector; trace the image with this one.")
    places, labels = rows.tolist(), traced[queries].argmax(1).tolist()
    tokens = outputs.selection.chosen[0, places]
    return final[places, labels] + outputs.selection.token_logits[0, tokens, labels]


def _layers(detector: Detector) -> dict[str, _Layer]:
    model, layers = detector.model, {}

    def add(kind: str, module: nn.Module, stride: int, path: str = "") -> None:
        layers[f"{kind} {level_name(stride)} {path}".strip()] = _Layer(module, (stride,))

    backbone = "ESDNet" if detector.header.config.backbone.kind == "esdnet" else "ResNet"
    for stage, stride in zip(model.backbone.stages, model.backbone.strides, strict=True):
        add(backbone, stage, stride)
    if isinstance(model.neck, TopDownNeck):
        for merge, stride in zip(model.neck.merges, (16, 8, 4), strict=False):
            add("FCAF" if isinstance(merge, FCAF) else "FPN", merge, stride)
    if isinstance(model.encoder, HybridEncoder):
        add("AIFI", model.encoder.aifi, model.strides[-1])
    if isinstance(paths := model.encoder.paths, PathAggregation):
        fusion = "CCFM" if isinstance(model.encoder, HybridEncoder) else "PAN"
        fusion = "EDF-FAM" if isinstance(paths.top_down[0], EDFFAM) else fusion
        for fuse, stride in zip(paths.top_down, model.strides[-2::-1], strict=True):
            add(fusion, fuse, stride, "top-down")
        for fuse, stride in zip(paths.bottom_up, model.strides[1:], strict=True):
            add(fusion, fuse, stride, "bottom-up")
    layers["Encoder output"] = _Layer(model.encoder, model.strides)
    return layers
