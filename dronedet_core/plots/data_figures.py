"""The papers' pictures of a data set: GM-DETR's figure 5 and Drone-DETR's figure 9."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from dronedet_core.analysis.inventory import Inventory

_BLUE = "#0072B2"
_SPLIT_COLOURS = (_BLUE, "#E69F00", "#009E73", "#999999")  # Okabe and Ito's
_MOST_CLASSES = 20
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")


def plot_data(inventory: Inventory, title: str) -> Figure:
    """Classes, objects per image, positions and three views of box sizes, over all splits."""
    figure = Figure(figsize=(14, 8), layout="constrained")
    facts = f"{len(inventory.per_image):,} images, {len(inventory.sizes):,} boxes"
    figure.suptitle(f"{title}{' (simulated)' * inventory.simulated}: {facts}", parse_math=False)
    panels = (_classes, _per_image, _positions, _sides, _size_bins, _shapes)
    for axes, draw in zip(figure.subplots(2, 3).flat, panels, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        if len(inventory.sizes) or draw is _per_image:
            draw(axes, inventory)
        else:
            axes.set_axis_off()
    return figure


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def _classes(axes: Axes, inventory: Inventory) -> None:
    counts = np.array([list(own.classes.values()) for own in inventory.splits.values()])
    shown = np.argsort(-counts.sum(0), kind="stable")[:_MOST_CLASSES]
    counts, rows = counts[:, shown], np.arange(len(shown))
    for split, own, end, colour in zip(
        inventory.splits, counts, counts.cumsum(0), _SPLIT_COLOURS, strict=False
    ):
        bars = axes.barh(rows, own, 0.7, end - own, color=colour, label=split)
    axes.bar_label(bars, [f"{count:,}" for count in counts.sum(0)], padding=3, fontsize=9)
    axes.set_yticks(rows, [shortened(inventory.classes[n], 24) for n in shown], parse_math=False)
    some = f": the commonest {len(shown)} of {len(inventory.classes)}"
    axes.set(title="Classes" + some * (len(shown) < len(inventory.classes)), xlabel="Boxes")
    axes.set(xlim=(0, counts.sum(0).max() * 1.18), ylim=(max(len(shown), 4) - 0.4, -0.6))
    axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=_PLAIN)
    if len(counts) > 1:
        axes.legend(loc="best", frameon=False)


def _per_image(axes: Axes, inventory: Inventory) -> None:
    most = inventory.per_image.max()
    step = most // 50 + 1
    axes.hist(
        inventory.per_image,
        list(np.arange(0, most + step + 1, step) - 0.5),
        rwidth=0.9,
        color=_BLUE,
    )
    axes.set(title="Objects per image", xlabel="Boxes in the image", ylabel="Images")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=_PLAIN)


def _positions(axes: Axes, inventory: Inventory) -> None:
    edges = np.linspace(0, 1, 41 if len(inventory.centres) > 3000 else 21)
    _heat(axes, inventory.centres, edges)
    axes.set(title="Positions of box centres", ylim=(1, 0))
    axes.set(xlabel="Across the image", ylabel="Down the image")


def _sides(axes: Axes, inventory: Inventory) -> None:
    sides = np.sqrt(inventory.sizes.prod(1))
    step = (16 / 9) ** (1 / 3)  # so that both limits fall between bars
    low, high = np.log([min(sides.min(), 4) / 9, max(sides.max(), 32) / 9]) / np.log(step)
    edges = 9.0001 * step ** np.arange(max(np.floor(low) - 1, -12), high + 1)
    axes.hist(sides.clip(edges[0]), list(edges), color=_BLUE)
    for side, name, align in ((9, "small ", "right"), (16, " large", "left")):
        axes.axvline(side, color="black", linestyle="--", linewidth=0.8)
        axes.text(side, 0.97, name, ha=align, va="top", transform=axes.get_xaxis_transform())
    axes.set(title="Box sizes", xlabel="Square root of the area (px)", ylabel="Boxes")
    axes.margins(y=0.12)
    axes.yaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=_PLAIN)
    _in_doublings(axes, "x")


def _size_bins(axes: Axes, inventory: Inventory) -> None:
    names = ["small\nup to 81 px²", "medium\nup to 256 px²", "large\nabove 256 px²"]
    counts = list(inventory.size_bins.values())
    bars = axes.bar(names, counts, 0.6, color=_BLUE)
    axes.bar_label(bars, [f"{n:,} ({n / sum(counts):.0%})" for n in counts], padding=3)
    axes.set(title="GM-DETR's size bins", ylabel="Boxes")
    axes.margins(y=0.12)
    axes.yaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=_PLAIN)


def _shapes(axes: Axes, inventory: Inventory) -> None:
    _heat(axes, inventory.sizes, _log_edges(inventory.sizes))
    axes.set(title="Box shapes", xlabel="Width (px)", ylabel="Height (px)")
    _in_doublings(axes, "xy")


def _heat(axes: Axes, points: np.ndarray, edges: np.ndarray) -> None:
    x, y = points.clip(edges[0], edges[-1]).T
    counts = np.histogram2d(y, x, edges)[0]
    norm = LogNorm(1, max(counts.max(), 10))
    cells = axes.pcolormesh(edges, edges, np.ma.masked_equal(counts, 0), norm=norm, cmap="viridis")
    bar = axes.figure.colorbar(cells, label="Boxes", format=_PLAIN)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _log_edges(lengths: np.ndarray) -> np.ndarray:
    """Four bins to each doubling, and never narrower than a pixel, which most labels count in."""
    low, high = np.log2([np.clip(lengths.min(), 1, 4), max(lengths.max(), 32) + 1])
    edges = np.unique((2 ** np.arange(np.floor(low), high + 0.25, 0.25)).round()) - 0.5
    return np.append(edges, edges[-1] * 2**0.25)


def _in_doublings(axes: Axes, which: str) -> None:
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set(major_locator=LogLocator(2, numticks=9), major_formatter=_PLAIN)
    axes.minorticks_off()
