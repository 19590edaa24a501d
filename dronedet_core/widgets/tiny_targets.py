"""Why tiny targets are hard: their size, the stride, the overlap of small boxes, and clutter."""

from math import ceil

import numpy as np
import torch
from matplotlib.patches import Rectangle
from PIL import Image
from scipy.optimize import brentq

from dronedet_core.analysis.contrast import local_contrast
from dronedet_core.analysis.inventory import take_inventory
from dronedet_core.boxes import iou_and_giou
from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.inference.detections import Detections
from dronedet_core.models.pyramid import Grid, Level
from dronedet_core.plots.charts import Chart, chart
from dronedet_core.plots.crops import draw_crop
from dronedet_core.plots.data_figures import plot_data
from dronedet_core.plots.marks import FALSE, FOUND, Mark
from dronedet_core.plots.overlay import Canvas
from dronedet_core.training.targets import Targets
from dronedet_core.training.token_assignment import assign_tokens
from dronedet_core.widgets.close_ups import around, in_a_row, panel_side

TRUE = Mark("true box", FOUND.colour)
CENTRE = Mark("cell centre", "#E69F00", "dot")
ON_OBJECT, ON_CLUTTER = (
    Mark("on an object", FOUND.colour),
    Mark("on clutter", FALSE.colour, "spiked"),
)
_CROPS = 6


def draw_range(dataset: Dataset, by_contrast: bool = False) -> Image.Image:
    """Objects spread evenly from the smallest to the largest, or from faintest to plainest."""
    objects = []
    for frame in dataset.frames:
        pixels, boxes = frame.read(), frame.objects.boxes
        values = local_contrast(pixels, boxes) if by_contrast else frame.objects.areas
        objects += [(value, pixels, box) for value, box in zip(values, boxes, strict=True)]
    objects.sort(key=lambda each: each[0])
    panels = []
    for share in np.linspace(0.02, 0.98, _CROPS):
        value, pixels, box = objects[int(share * len(objects))]
        caption = f"SCR {value:.1f}" if by_contrast else _size(box)
        panels.append((caption, draw_crop(pixels, box, {TRUE: box[None]}, panel_side(_CROPS))))
    title = "From faint to plain" if by_contrast else "From small to large"
    return in_a_row(panels, title, dataset.simulated, [TRUE])


def draw_inventory(dataset: Dataset) -> Image.Image:
    figure = plot_data(take_inventory({"val": dataset}), dataset.name)
    figure.set(size_inches=(12.5, 7), dpi=72)
    return Chart(figure).picture()


def grid_at(frame: Frame, stride: int) -> Grid:
    level = Level(ceil(frame.height / stride), ceil(frame.width / stride), stride, 0)
    return Grid((level,), (frame.width, frame.height), torch.device("cpu"))


def between_centres(frame: Frame, stride: int) -> int:
    """How many of the frame's boxes hold no cell's centre."""
    targets = Targets.of([torch.tensor(frame.objects.boxes)], [torch.tensor(frame.objects.labels)])
    return int(assign_tokens(targets, grid_at(frame, stride)).rescued.sum())


def draw_stride(frame: Frame, simulated: bool, stride: int, size_rank: int) -> Image.Image:
    """The frame's `size_rank`th smallest object under a grid, and as the cells' means."""
    pixels, objects = frame.read(), frame.objects
    box = objects.boxes[objects.areas.argsort()[min(size_rank, len(objects)) - 1]]
    means = np.array(Image.fromarray(pixels.mean(2).astype(np.uint8)).reduce(stride))
    means = means.repeat(stride, 0).repeat(stride, 1)[: frame.height, : frame.width, None]
    layout = around(pixels, box, 3, margin=22)
    plain, gridded, pooled = (Canvas(each, layout=layout) for each in (pixels, pixels, means))
    centres = grid_at(frame, stride).cells[:, :2].numpy()
    near = (np.abs(centres - box[:2]) < layout.region[2] - layout.region[0] + stride).all(1)
    for cell in layout.place(np.hstack([centres[near] - stride / 2, centres[near] + stride / 2])):
        gridded.draw.rectangle(cell.tolist(), outline="#9CA3AF")
    for centre in layout.place(centres[near]):
        gridded.draw.circle(centre.tolist(), min(3, stride / 2), CENTRE.colour)
    for canvas in (gridded, pooled):
        canvas.draw.rectangle(layout.place(box).tolist(), outline=TRUE.colour, width=2)
    inside = ((box[:2] <= centres) & (centres <= box[2:])).all(1).sum()
    panels = {
        f"An object of {_size(box)}": plain.picture,
        f"Cell centres in its box: {inside}": gridded.picture,
        "Each cell's mean brightness": pooled.picture,
    }
    return in_a_row(panels, f"Stride {stride}", simulated, [TRUE, CENTRE])


def overlap_after(side: float, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(2, ...): the IoU and the GIoU of a square with its own copy, moved by so many pixels."""
    square = torch.tensor([0, 0, side, side], dtype=torch.float64)
    moved = square + torch.tensor(np.stack([across, down, across, down], -1))
    return torch.stack(iou_and_giou(square, moved)).numpy()


def tolerated_shift(side: float, least_iou: float) -> float:
    """How far a square may slide along one axis, found by search."""
    return brentq(lambda d: overlap_after(side, np.array(d), np.array(0))[0] - least_iou, 0, side)


def draw_shift(side: int, across: float, down: float) -> Image.Image:
    iou, giou = overlap_after(side, np.array(across), np.array(down))
    shifts, colour = np.linspace(0, 8, 161), CENTRE.colour
    ious, gious = overlap_after(side, shifts, np.full_like(shifts, down))
    with chart(600, 230) as drawn:
        boxes = drawn.figure.add_axes((0.02, 0.04, 0.35, 0.92), aspect="equal")
        boxes.add_patch(Rectangle((0, 0), side, side, color=TRUE.colour, alpha=0.6))
        boxes.add_patch(Rectangle((across, down), side, side, ec=colour, fill=False, lw=2, ls="--"))
        lines = range(-1, side + 10)
        boxes.set(xticks=lines, yticks=lines, xlim=(-1, side + 9), ylim=(side + 9, -1))
        boxes.tick_params(length=0, labelbottom=False, labelleft=False)
        boxes.grid()
        curve = drawn.figure.add_axes((0.46, 0.2, 0.52, 0.76), xlim=(0, 8), ylim=(-0.6, 1.05))
        curve.plot(shifts, ious, color=colour, label="IoU")
        curve.plot(shifts, gious, "--", color="#CC79A7", label="GIoU")
        curve.axhline(0.5, color="#BBBBBB", linestyle=":", label="needed for AP50")
        curve.plot([across] * 2, [iou, giou], "o", color="white", clip_on=False)
        curve.set_xlabel(f"Pixels across, at {down:g} down")
        curve.legend(ncols=3, loc="lower left", columnspacing=1, borderaxespad=0)
        verdict = "found" if iou >= 0.5 else "a miss and a false alarm"
        return drawn.finish(f"A {side} px box: IoU {iou:.2f}, GIoU {giou:.2f}, so {verdict}")


def moved_labels(dataset: Dataset, pixels: float) -> list[Detections]:
    """A detector that knows every answer, and draws it so far to the right and down."""
    return [
        Detections(
            o.boxes + pixels, np.ones(len(o)), o.labels, np.full(len(o), -1), dataset.classes
        )
        for o in (frame.objects for frame in dataset.frames)
    ]


def draw_spots(spots: list[tuple[Frame, np.ndarray]], simulated: bool) -> Image.Image:
    """Each frame with its (n, 2) points, marked by whether they lie in a true box."""
    panels = []
    for frame, points in spots:
        pixels, boxes = frame.read(), frame.objects.boxes
        inside = (boxes[:, :2] <= points[:, None]) & (points[:, None] <= boxes[:, 2:])
        hit, squares = inside.all(-1).any(-1), np.hstack([points - 5, points + 5])
        whole = np.array([0, 0, frame.width, frame.height])
        canvas = Canvas(pixels, layout=around(pixels, whole, len(spots)))
        canvas.boxes({ON_CLUTTER: squares[~hit], ON_OBJECT: squares[hit]})
        panels.append((f"{hit.sum()} of {len(points)} spots lie on an object", canvas.picture))
    return in_a_row(panels, "The strongest bright spots", simulated, [ON_OBJECT, ON_CLUTTER])


def _size(box: np.ndarray) -> str:
    return "{:.0f} × {:.0f} px".format(*box[2:] - box[:2])
