"""The look that all charts share. They are dark, like the pictures beside them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from dronedet_core.plots.bar import INK, PAPER, title_bar, under

DENSITY = 1.5  # the picture's pixels for each of a page's
SIDE_LINES = {"A": "-", "B": "--"}  # so that nobody depends on the sides' colours

_STYLE: dict = {
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "axes.edgecolor": "#6B7280",
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#374151",
    "text.parse_math": False,  # a class may be called $x^2$
}
_drawing = threading.RLock()  # matplotlib's settings and font cache are shared by all threads


@dataclass
class Chart:
    figure: Figure

    def picture(self) -> Image.Image:
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        size = canvas.get_width_height()
        return Image.frombuffer("RGBA", size, bytes(canvas.buffer_rgba())).convert("RGB")

    def finish(self, title: str, simulated: bool = False) -> Image.Image:
        image = self.picture()
        return under(title_bar(image.width, title, simulated, row=round(24 * DENSITY)), image)


@contextmanager
def chart(width: int, height: int) -> Iterator[Chart]:
    """Sizes are in a page's pixels. Draw on `.figure`, and call `finish` inside the block."""
    with _drawing, matplotlib.rc_context(_STYLE):
        yield Chart(Figure((width / 100, height / 100), dpi=100 * DENSITY))
