"""The EDF-FAM lesson: where a trained deformable convolution reads, and what the gate lets by."""

from itertools import product
from typing import Literal

import numpy as np
from PIL import Image
from torch import Tensor

from dronedet_core.analysis.query_choice import centres
from dronedet_core.analysis.study_results import markdown
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.readout import level_name
from dronedet_core.plots.ablations import OURS, PAPERS
from dronedet_core.plots.charts import chart
from dronedet_core.widgets.feature_probe import Probe, draw_maps, outline

TAPS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])  # in a kernel's order
DCNS = {"first": 1, "second": 4}  # their places in a spatial branch
REACH = 5.5  # cells on each side of the object


def fusions(detector: Detector) -> dict[str, str]:
    """The dotted name of each merge of the path aggregation network, in the order that they run."""
    strides = detector.model.strides
    paths = {"top_down": strides[-2::-1], "bottom_up": strides[1:]}
    return {
        f"{level_name(stride)} {path.replace('_', '-')}": f"encoder.paths.{path}.{place}"
        for path, levels in paths.items()
        for place, stride in enumerate(levels)
    }


def tap_moves(probe: Probe, conv: str) -> tuple[Tensor, Tensor]:
    """A deformable convolution's offsets (H, W, 9, 2), as x and y in cells, and masks (H, W, 9)."""
    offset, mask = probe[f"{conv}.offset_and_mask"].output[0].permute(1, 2, 0).split([18, 9], -1)
    return offset.unflatten(-1, (9, 2)).flip(-1), mask.sigmoid()


def tap_places(offsets: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Where each tap lands (H, W, 9, 2), in cells, and whether that is too far out to read any."""
    height, width = offsets.shape[:2]
    places = (
        np.dstack(np.meshgrid(range(width), range(height)))[:, :, None] + TAPS + offsets.numpy()
    )
    return places, ((places <= -1) | (places >= (width, height))).any(-1)


def tap_table(probe: Probe) -> str:
    """Markdown: how far the taps of every deformable convolution move."""
    lines = [["Merge", "DCN", "Median move, cells", "At the object", "Taps off the map"]]
    for (merge, name), (layer, place) in product(fusions(probe.detector).items(), DCNS.items()):
        offsets, _ = tap_moves(probe, f"{name}.spatial.{place}")
        far = offsets.norm(dim=-1)
        moves = (f"{each.median():.1f}" for each in (far, far[probe.cell(far[..., 0])]))
        lines.append([merge, layer, *moves, f"{tap_places(offsets)[1].mean():.0%}"])
    return markdown(lines)


def draw_taps(probe: Probe, conv: str, down: int = 0, across: int = 0) -> Image.Image:
    """The nine reads for the cell under the object, or for one so many cells from it."""
    offsets, masks = tap_moves(probe, conv)
    features = probe[conv].inputs[0]
    (row, column), size = probe.cell(features, down, across), probe.cell_size(features)
    places, outside = (each[row, column] for each in tap_places(offsets))
    regular, moved = (TAPS + np.array([column, row]) + 0.5) * size, (places + 0.5) * size
    near = REACH * size.max()
    far = max(near, 1.1 * np.abs(moved - centres(probe.box)).max())
    with chart(600, 330) as drawn:
        panels = drawn.figure.subplots(1, 2)
        drawn.figure.subplots_adjust(0.01, 0.09, 0.99, 0.93, wspace=0.03)
        probe.frame_on(panels[0], near)
        read = probe.standing_out(f"The map that it reads, {2 * far:,.0f} px across", features)
        probe.map_on(panels[1], read, far, cmap="gray")
        outline(panels[1], np.array([0, 0, *(size * features.shape[:1:-1])]), "grey")
        areas = 4 + 110 * masks[row, column]
        for axes in panels:
            axes.plot(*np.stack([regular, moved]).transpose(2, 0, 1), color=PAPERS, linewidth=1)
            plain = axes.scatter(*regular.T, 22, OURS, marker="+", linewidths=1, zorder=3)
            dots = axes.scatter(*moved.T, areas, PAPERS, edgecolors="black", zorder=2.5)
        labels = ["an ordinary 3×3", "where it read; the area is the mask"]
        drawn.figure.legend([plain, dots], labels, loc="lower center", ncols=2, borderaxespad=0.1)
        farthest = offsets[row, column].norm(dim=1).max()
        title = f"Taps move up to {farthest:.1f} cells; off the map: {outside.sum()} of 9"
        return drawn.finish(title, probe.simulated)


def draw_gating(probe: Probe, fusion: str, channel: int | Literal["all"]) -> Image.Image:
    """The two maps that an EDF-FAM merges, and its gate: in one channel, or over all of them."""
    (own, neighbour), gate = probe[fusion].inputs, probe[f"{fusion}.gate"].output[0]
    named = {"X, its own map": own, "Y, the neighbour": neighbour}
    if channel == "all":
        maps = [probe.standing_out(name, features) for name, features in named.items()]
        maps.append(probe.cells("M, the mean gate", gate.mean(0)))
    else:
        maps = [probe.cells(name, features[0, channel]) for name, features in named.items()]
        maps.append(probe.cells("M, the gate", gate[channel]))
    which = "all channels" if channel == "all" else f"channel {channel}"
    title = f"At {level_name(probe.stride(own))}, {which}: a brighter gate takes more of X"
    return draw_maps(probe, maps, title, 8 * probe.cell_size(own).max())
