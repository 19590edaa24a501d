"""Labelled samples of a data set, each with a few of its boxes enlarged."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.data.images import Pixels
from dronedet_core.errors import InputError
from dronedet_core.plots.data_figures import shortened

_COLUMNS, _SAMPLES, _CLOSE_UPS = 3, 6, 4
_SHOWN_WIDTH = 600  # about how many of the sheet's pixels a frame gets
# Okabe and Ito's palette. Beyond seven classes the line differs too, and close-ups name theirs.
_COLOURS = ("#F0E442", "#56B4E9", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#0072B2")
_LINES = ("solid", "dashed", "dashdot")
_UNSCORED: dict = {"edgecolor": "white", "linestyle": "dotted", "fill": False}


def plot_samples(datasets: Sequence[Dataset], title: str) -> Figure | None:
    """Frames spread over the splits, with the rarest classes among them. None if none reads."""
    frames = [frame for dataset in datasets for frame in dataset.frames if not frame.problem]
    samples = list(islice(_readable(_varied(frames)), _SAMPLES))
    if not samples:
        return None
    names = [category.name for category in datasets[0].classes]
    columns, rows = min(len(samples), _COLUMNS), -(-len(samples) // _COLUMNS)
    tallness = np.clip(max(frame.height / frame.width for frame, _ in samples), 0.4, 1)
    size = (5 * columns, rows * (5 * tallness + 1.8) + 0.9)
    figure = Figure(figsize=size, dpi=120, layout="constrained")
    figure.suptitle(title + " (simulated)" * datasets[0].simulated, parse_math=False)
    grid = figure.add_gridspec(
        2 * rows, columns * _CLOSE_UPS, height_ratios=[tallness * 4.3, 1] * rows
    )
    present = sorted({int(label) for frame, _ in samples for label in frame.objects.labels})
    styles = {label: _style(index) for index, label in enumerate(present)}
    for index, (frame, pixels) in enumerate(samples):
        row, column = 2 * (index // columns), index % columns * _CLOSE_UPS
        _whole(figure.add_subplot(grid[row, column : column + _CLOSE_UPS]), frame, pixels, styles)
        for place, chosen in enumerate(_worth_enlarging(frame)):
            axes = figure.add_subplot(grid[row + 1, column + place])
            label = frame.objects.labels[chosen]
            _close_up(axes, pixels, frame.objects.boxes[chosen], names[label], styles[label])
    keys = [(Patch(**style), shortened(names[label], 24)) for label, style in styles.items()]
    if any(len(frame.crowds) + len(frame.ignored) for frame, _ in samples):
        keys.append((Patch(edgecolor="black", linestyle="dotted", fill=False), "not scored"))
    if keys:
        handles, texts = zip(*keys[-24:], strict=True)
        legend = figure.legend(handles, texts, loc="outside lower center", ncols=3 * columns)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _varied(frames: Sequence[Frame]) -> Iterator[Frame]:
    """First the middle frame of each of the rarest classes, then frames evenly spaced."""
    holding: dict[int, list[int]] = {}
    for index, frame in enumerate(frames):
        for label in set(frame.objects.labels.tolist()):
            holding.setdefault(label, []).append(index)
    rare = [own[len(own) // 2] for own in sorted(holding.values(), key=len)[: _SAMPLES - 2]]
    pool = [index for index, frame in enumerate(frames) if len(frame.objects)]
    places = np.arange(1, 5 * _SAMPLES) * 0.618 % 1  # each falls in the widest gap so far
    spaced = [own[int(at * len(own))] for own in (pool, range(len(frames))) if own for at in places]
    return (frames[index] for index in dict.fromkeys(rare + spaced))


def _readable(frames: Iterator[Frame]) -> Iterator[tuple[Frame, Pixels]]:
    for frame in frames:
        try:
            yield frame, frame.read()
        except InputError:
            continue


def _style(index: int) -> dict:
    line, colour = divmod(index, len(_COLOURS))
    return {"edgecolor": _COLOURS[colour], "linestyle": _LINES[line % len(_LINES)], "fill": False}


def _worth_enlarging(frame: Frame) -> list[int]:
    """The smallest box of each class, and then others from small to large."""
    by_size = np.argsort(frame.objects.areas)
    firsts = np.sort(np.unique(frame.objects.labels[by_size], return_index=True)[1])
    spaced = by_size[:: len(by_size) // _CLOSE_UPS + 1][::-1]
    return list(dict.fromkeys([*by_size[firsts], *spaced]))[:_CLOSE_UPS]


def _whole(axes: Axes, frame: Frame, pixels: Pixels, styles: dict[int, dict]) -> None:
    _show(axes, pixels, (0, 0, frame.width, frame.height))
    axes.set_title(shortened(frame.name, 52), fontsize=10, parse_math=False)
    axes.set_anchor("S")  # next to its close-ups
    line = 1 if len(frame.objects) < 200 else 0.4
    gap = 2 * line * max(frame.width, frame.height) / _SHOWN_WIDTH  # no line hides an object
    for box in (*frame.ignored, *frame.crowds.boxes):
        _outline(axes, box, gap, _UNSCORED)
    for box, label in zip(frame.objects.boxes, frame.objects.labels, strict=True):
        _outline(axes, box, gap, styles[label], line)


def _close_up(axes: Axes, pixels: Pixels, box: np.ndarray, name: str, style: dict) -> None:
    centre, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    side = np.minimum(int(max(size.max() * 1.8, 20)), pixels.shape[1::-1])
    left, top = np.clip(centre - side / 2, 0, pixels.shape[1::-1] - side).astype(int)
    right, bottom = left + side[0], top + side[1]
    _show(axes, pixels[top:bottom, left:right], (left, top, right, bottom))
    _outline(axes, box, 0, style)
    axes.set_anchor("N")
    caption = f"{shortened(name, 16)}\n{size[0]:.0f}×{size[1]:.0f} px"
    axes.set_xlabel(caption, fontsize=8, labelpad=2, parse_math=False)


def _show(axes: Axes, pixels: Pixels, place: tuple[int, int, int, int]) -> None:
    left, top, right, bottom = place
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    image.thumbnail((2 * _SHOWN_WIDTH, 2 * _SHOWN_WIDTH))
    axes.imshow(image, extent=(left, right, bottom, top))
    axes.set(xticks=[], yticks=[], xlim=(left, right), ylim=(bottom, top))


def _outline(axes: Axes, box: np.ndarray, gap: float, style: dict, line: float = 1) -> None:
    rim = [withStroke(linewidth=1.8 * line, foreground="black")]  # against bright backgrounds
    width, height = box[2:] - box[:2] + 2 * gap
    corner = (box[0] - gap, box[1] - gap)
    outline = Rectangle(corner, width, height, linewidth=line, path_effects=rim, **style)
    outline.set_in_layout(False)
    axes.add_artist(outline)
