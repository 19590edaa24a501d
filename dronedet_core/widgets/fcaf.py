"""The FCAF lesson: a fusion block's receptive field, by gradient, and what the pooled gate sees."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from matplotlib.colors import LogNorm
from PIL import Image
from torch import Tensor

from dronedet_core.models.fcaf import FusionBlock
from dronedet_core.plots.ablations import OURS, PAPERS
from dronedet_core.plots.charts import chart
from dronedet_core.widgets.feature_probe import Probe, outline

REACH = 16  # cells on each side: room for three dilations of 5
FAINTEST = 1e-5  # of the strongest cell's influence, at the foot of the colour scale
WINDOWS = (3, 5, 9, 17, 33, 65, 129)  # sides, in cells


def redilated(block: Any, rates: Sequence[int]) -> FusionBlock:
    """A copy of a fusion block, with the same weights at other dilations."""
    block = deepcopy(block).requires_grad_(False)
    for layer, rate in zip(block.dilated, rates, strict=True):
        layer.conv.dilation = layer.conv.padding = (rate, rate)
    return block


def influence(
    layers: Callable[[Tensor], Tensor], features: Tensor, cell: tuple[int, int]
) -> Tensor:
    """(H, W): how strongly each cell of `features` moves one `cell` of the output."""
    features = features.clone().requires_grad_()
    output = layers(features)[0, :, cell[0], cell[1]]
    (gradient,) = torch.autograd.grad(output.square().sum(), features)
    return gradient[0].norm(dim=0)


def draw_receptive_field(
    probe: Probe, name: str, rates: Sequence[int], whole_block: bool = False
) -> Image.Image:
    """Of the fusion block `name`, at the object's cell: through eq. 2, or through eq. 3 as well."""
    block = redilated(probe.detector.model.get_submodule(name), rates)
    features = probe[name].inputs[0]
    layers = block if whole_block else lambda x: block.dilated(x) + block.plain(x)
    field = influence(layers, features, probe.cell(features))
    reached, size = field.nonzero().flip(1).numpy(), probe.cell_size(features)  # x, y
    low, high = reached.min(0), reached.max(0) + 1
    with chart(600, 300) as drawn:
        frame, gradient, key = drawn.figure.subplots(1, 3, width_ratios=(16, 16, 0.7))
        drawn.figure.subplots_adjust(0.01, 0.03, 0.9, 0.91, wspace=0.06)
        reach = REACH * size.max()
        probe.frame_on(frame, reach)
        outline(frame, np.append(low * size, high * size), PAPERS)
        cells = probe.cells("Influence on the object's cell", field / field.max())
        cells = replace(cells, values=np.ma.masked_equal(cells.values, 0))
        probe.map_on(gradient, cells, reach, norm=LogNorm(FAINTEST, 1), cmap="plasma")
        scale = drawn.figure.colorbar(gradient.images[0], key)
        scale.set_ticks([1, 1e-2, 1e-4], labels=["100%", "1%", "0.01%"])
        scale.minorticks_off()
        across, down = high - low
        title = f"Dilations {', '.join(map(str, rates))} span {across} × {down} cells"
        return drawn.finish(f"{title}, and reach {len(reached):,} of them", probe.simulated)


def draw_pooled_gate(probe: Probe, name: str, window: int) -> Image.Image:
    """The pooled gate `name`, if it were given only `window` × `window` cells around the object."""
    module, features = probe.detector.model.get_submodule(name), probe[name].inputs[0]
    (row, column), size = probe.cell(features), probe.cell_size(features)

    def around(side: int) -> Tensor:
        rows, columns = (slice(max(0, n - side // 2), n + side // 2 + 1) for n in (row, column))
        return features[..., rows, columns]

    @torch.no_grad()
    def gate(seen: Tensor) -> Tensor:
        return (module(seen).norm(dim=(2, 3)) / seen.norm(dim=(2, 3)))[0]

    channel = int((features[0, :, row, column] - features[0].mean((1, 2))).argmax())
    with chart(600, 215) as drawn:
        frame, pools, gates = drawn.figure.subplots(1, 3)
        drawn.figure.subplots_adjust(0.005, 0.2, 0.99, 0.88, wspace=0.25)
        probe.frame_on(frame, max(REACH, 0.55 * window) * size.max())
        corners = np.array([column, row]) + 0.5 + np.array([[-window], [window]]) / 2
        outline(frame, (corners * size).ravel(), PAPERS)
        for label, pool, style in (("peak", torch.amax, "o-"), ("mean", torch.mean, "s--")):
            pooled = [float(pool(around(side)[0, channel], (0, 1))) for side in WINDOWS]
            pools.plot(pooled, style, color=OURS, markersize=3, label=label)
        pools.axvline(WINDOWS.index(window), color=PAPERS, linewidth=1)
        pools.set_xticks(range(len(WINDOWS)), map(str, WINDOWS))
        pools.set_xlabel("The window's side, in cells")
        pools.set_title(f"Channel {channel}, pooled", fontsize=9)
        pools.legend()
        whole, order = gate(features).sort()
        windowed = gate(around(window))[order]
        gap = (windowed - whole).abs().max()
        gates.plot(whole, color=OURS, label="whole frame")
        gates.plot(windowed, ".", color=PAPERS, markersize=4, label="window")
        gates.set(ylim=(-0.03, 1.03), yticks=(0, 0.5, 1), xticks=[], xlabel="Channels, sorted")
        gates.set_title("The gate", fontsize=9)
        gates.legend(handlelength=1, borderaxespad=0)
        title = f"Pooling over {window} × {window} cells moves the gate by up to {gap:.2f}"
        return drawn.finish(title, probe.simulated)
