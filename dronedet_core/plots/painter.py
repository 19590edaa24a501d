"""Heat and dots over a dimmed image: what every view of a model's insides is painted with."""

import textwrap
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from PIL import Image, ImageColor

from dronedet_core.analysis.comparison import Side, Subject
from dronedet_core.analysis.query_choice import centres
from dronedet_core.analysis.steps import depth, head_count
from dronedet_core.data.images import Pixels
from dronedet_core.inference.trace import CellMap, Trace
from dronedet_core.plots.bar import INK, PAPER, ColourBar, font, title_bar, under
from dronedet_core.plots.lens import WHOLE, Layout, Lens
from dronedet_core.plots.marks import Mark
from dronedet_core.plots.overlay import Canvas, draw_marks

CONFIDENCE = ColourBar("confidence")
CHOSEN = Mark("chosen", "#FFFFFF")
NO_BOXES = np.empty((0, 4))
TILE = 128  # pixels down a small picture
_BRIGHTNESS = {"grey": 0.75, "thermal": 0.5}  # so that no hot roof outshines a mark
_FEWEST_PIXELS = 24  # across a close-up


class Painter(Canvas):
    def __init__(self, pixels: Pixels, lens: Lens = WHOLE, layout: Layout | None = None) -> None:
        super().__init__(pixels, lens, layout)
        levels = [round(level * _BRIGHTNESS[lens.colours]) for level in range(256)]
        (left, _), (width, height) = self.layout.corner, self.layout.size
        image = self.picture.crop((left, 0, left + width, height))
        self.picture.paste(image.point(levels * 3), self.layout.corner)

    @classmethod
    def small(cls, pixels: Pixels, lens: Lens, around: np.ndarray | None = None) -> Self:
        """A small picture of the box `around` and its surroundings, or of what `lens` shows."""
        region = np.array(Layout.of(pixels, lens).region)
        if around is not None:
            whole = np.array(pixels.shape[1::-1])
            seen = np.minimum(whole, max(_FEWEST_PIXELS, round(2 * max(around[2:] - around[:2]))))
            low = (centres(around) - seen / 2).round().astype(int).clip(0, whole - seen)
            region = np.append(low, low + seen)
        seen = region[2:] - region[:2]
        times = min(TILE / seen[1], 1.5 * TILE / seen[0])
        width, height = np.ceil(seen * times).astype(int).tolist()
        return cls(pixels, lens, Layout(tuple(region.tolist()), (width, height), width, (0, 0)))

    def heat(self, cells: CellMap, scale: ColourBar, opacity: float | None = None) -> None:
        """Cells keep their edges. Unless `opacity` is given, the low ones are see-through."""
        window = np.divide(self.layout.region, cells.cell_size * 2)
        window = window.clip(0, cells.values.shape[::-1] * 2)
        (left, top), (right, bottom) = window[:2].astype(int), np.ceil(window[2:]).astype(int)
        values = cells.values[top:bottom, left:right]
        cover = 0.85 * scale.shares(values) ** 0.6 if opacity is None else opacity
        alpha = np.broadcast_to(255 * cover, values.shape).astype(np.uint8)
        inside = tuple((window - (left, top, left, top)).tolist())
        layer = Image.fromarray(np.dstack([scale.of(values), alpha]))
        layer = layer.resize(self.layout.size, Image.Resampling.NEAREST, inside)
        self.picture.paste(layer, self.layout.corner, layer)

    def dots(
        self, points: np.ndarray, colours: np.ndarray, radius: float, rim: bool = False
    ) -> None:
        """(n, 2) points in (n, 3) colours, the last on top. `radius` is in picture pixels."""
        (width, height), reach = self.layout.size, int(radius) + 2
        x, y = (self.layout.place(points) - self.layout.corner).astype(int).T
        seen = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        distance, stride = np.hypot(down, across), width + 2 * reach
        disc = distance <= radius + 1.5 * rim
        # One number for each pixel, so that a single assignment stamps every dot.
        packed = np.c_[colours, np.full(len(colours), 255)].astype(np.uint8).view(np.uint32)[seen]
        edge = np.array([225, 225, 225, 190], np.uint8).view(np.uint32)
        layer = np.zeros((height + 2 * reach, stride), np.uint32)
        middles = (y[seen] + reach) * stride + x[seen] + reach
        stamps = np.where(distance[disc] <= radius, packed, edge)
        layer.ravel()[middles[:, None] + (down * stride + across)[disc]] = stamps
        image = Image.frombuffer("RGBA", layer.shape[::-1], layer, "raw", "RGBA", 0, 1)
        image = image.crop((reach, reach, reach + width, reach + height))
        self.picture.paste(image, self.layout.corner, image)

    def marked_dots(self, points: np.ndarray, mark: Mark, radius: float) -> None:
        self.dots(points, np.tile(ImageColor.getrgb(mark.colour), (len(points), 1)), radius)
        self.boxes({mark: NO_BOXES})

    def query_dots(self, points: np.ndarray, values: np.ndarray, scale: ColourBar) -> None:
        """The higher values lie on top, and are larger too."""
        order, radius = values.argsort(), query_radius(self.layout)
        high = scale.shares(values[order]) >= 0.3
        for rows, size in ((order[~high], 0.65), (order[high], 1)):
            self.dots(points[rows], scale.of(values[rows]), size * radius, rim=True)

    def scored_boxes(self, boxes: np.ndarray, scores: np.ndarray) -> None:
        steps, placed = scores.round(2), self.layout.place(boxes)
        marks = {step: Mark("", "#" + CONFIDENCE.of(step).tobytes().hex()) for step in set(steps)}
        draw_marks(self.draw, {marks[s]: placed[steps == s] for s in sorted(marks)}, self.line)

    def point_at(self, box: np.ndarray) -> None:
        """Ticks around a box that is too small to be seen at a glance."""
        if max((box[2:] - box[:2]) * self.layout.factors) < 28 * self.line:
            self.ring(tuple(centres(box)))

    def notice(self, words: str) -> None:
        """A sentence over the middle, if the picture is tall enough."""
        clauses = words.replace("; ", ";\n").splitlines()
        (width, height), text = self.picture.size, "\n".join(textwrap.fill(c, 52) for c in clauses)
        middle, letters, space = (width / 2, height / 2), font(width // 36), width // 80
        style: dict = {"font": letters, "anchor": "mm", "align": "center", "spacing": space}
        box = np.add(self.draw.textbbox(middle, text, **style), np.array([-2, -2, 2, 2]) * space)
        if box[1] >= 0:
            self.draw.rounded_rectangle(box.tolist(), space, PAPER)
            self.draw.text(middle, text, INK, **style)


def query_radius(layout: Layout) -> float:
    """In the picture's pixels. Dots grow under the magnifier, and shrink on a large image."""
    return layout.width / 200 * float(np.clip((layout.factors[0] / 2) ** 0.5, 0.45, 1.8))


@dataclass(frozen=True)
class Thumbnail:
    picture: Image.Image
    words: str
    choice: tuple[str, int | str]  # what it stands for, such as ("head", 2)
    current: bool
    more: str = ""


@dataclass(frozen=True)
class View:
    picture: Image.Image
    words: str  # what it shows, in figures; or why it shows nothing
    thumbnails: list[Thumbnail] = field(default_factory=list)


@dataclass(frozen=True)
class Look:
    """One side's model on one image, with one of its queries chosen."""

    subject: Subject
    side: Side
    query: int = 0
    lens: Lens = WHOLE

    @property
    def trace(self) -> Trace:
        assert self.side.run.trace, "saved results have no insides: show `lacking`"
        return self.side.run.trace

    def painter(self) -> Painter:
        return Painter(self.subject.pixels, self.lens)

    def finish(self, painter: Painter, caption: str, scale: ColourBar | None = None) -> Image.Image:
        """Under two bars: the model's name, then the caption and the legend."""
        lower = painter.finish(caption, scale=scale)
        bar = title_bar(lower.width, self.side.title, self.subject.dataset.simulated)
        picture, layout = under(bar, lower), lower.info["layout"]
        corner = layout.corner[0], layout.corner[1] + bar.height
        picture.info["layout"] = replace(layout, corner=corner)
        return picture

    def lacking(self, caption: str, words: str = "") -> View:
        """The bare image, and why. By default, because this side is a results file."""
        words = words or "A results file holds boxes alone; choose a checkpoint to look inside."
        painter = self.painter()
        painter.notice(words)
        return View(self.finish(painter, caption), words)


def lacks_part(trace: Trace, encoder: bool, layer: int | None, head: int | None = None) -> str:
    """A sentence, if the encoder or the decoder has no such layer or head."""
    part = "encoder" if encoder else "decoder"
    if layer is not None and layer >= (layers := depth(trace, encoder)):
        return f"This model has only {counted(layers, f'{part} layer')}."
    if head is not None and head >= (heads := head_count(trace, encoder)):
        return f"This model's {part} has only {counted(heads, 'head')}."
    return ""


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}" + "s" * (number != 1)
