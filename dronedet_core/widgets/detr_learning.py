"""How a DETR learns its boxes: matching, refinement and denoising."""

import numpy as np
import torch
from matplotlib.patches import Rectangle
from PIL import Image
from torch import Tensor

from dronedet_core.analysis.query_choice import QueryPath
from dronedet_core.boxes import iou_and_giou, to_cxcywh, to_xyxy
from dronedet_core.data.dataset import Frame
from dronedet_core.models.outputs import Predictions
from dronedet_core.plots.charts import chart
from dronedet_core.plots.marks import FOUND, Mark
from dronedet_core.plots.overlay import Canvas
from dronedet_core.plots.painter import Look
from dronedet_core.training.denoising import Denoiser
from dronedet_core.training.matcher import match, matching_costs
from dronedet_core.training.targets import Targets
from dronedet_core.widgets.close_ups import around, in_a_row

TRUE, PREDICTED = Mark("true box", FOUND.colour), Mark("the query's box", "#E69F00")
NEAR, FAR = Mark("near copy", PREDICTED.colour), Mark("far copy", "#CC79A7", "dashed")
_TOY_SIZE = (48.0, 32.0)
_SPARE = "#9CA3AF"


def toy_problem(a_across: float = 18, a_score: float = 0.8) -> tuple[Predictions, Targets, Tensor]:
    """Three drones and five queries, of which A can be moved, as the arguments of `match`."""
    drones = torch.tensor([[14.0, 12, 8, 8], [23, 14, 8, 8], [37, 22, 8, 6]])
    boxes = [[a_across, 13, 9, 9], [10, 10, 9, 8], [38, 23, 9, 7], [36, 20.5, 8, 7], [9, 26, 7, 6]]
    scores = torch.tensor([a_score, 0.5, 0.7, 0.4, 0.1])
    predictions = Predictions(scores.logit()[None, :, None], torch.tensor([boxes]).float())
    targets = Targets.of([to_xyxy(drones)], [torch.zeros(3, dtype=torch.long)])
    return predictions, targets, torch.tensor(_TOY_SIZE * 2)


def draw_matching(a_across: float, a_score: float) -> Image.Image:
    predictions, targets, _ = problem = toy_problem(a_across, a_score)
    costs, pairs = matching_costs(*problem)[0], match(*problem)
    given = dict(zip(pairs.query.tolist(), pairs.target.tolist(), strict=True))
    scores = predictions.logits.sigmoid().flatten().tolist()
    with chart(600, 250) as drawn:
        scene = drawn.figure.add_axes((0.01, 0.03, 0.58, 0.94), aspect="equal")
        scene.set(xlim=(0, _TOY_SIZE[0]), ylim=(_TOY_SIZE[1], 0))
        scene.set_axis_off()
        for number, (x, y, w, h) in enumerate(targets.boxes[0].tolist(), 1):
            scene.add_patch(Rectangle((x - w / 2, y - h / 2), w, h, fc=TRUE.colour, alpha=0.45))
            scene.text(x, y, str(number), ha="center", va="center", size=12)
        for query, (x, y, w, h) in enumerate(predictions.boxes[0].tolist()):
            colour, line = (PREDICTED.colour, "-") if query in given else (_SPARE, "--")
            corner = x - w / 2, y - h / 2
            scene.add_patch(Rectangle(corner, w, h, ec=colour, ls=line, lw=1.5, fill=False))
            fate = f" → {given[query] + 1}" if query in given else ""
            below = query in (0, 2)  # clear of the neighbour's name
            height = y + h / 2 + 2.2 if below else y - h / 2 - 0.6
            scene.text(corner[0], height, "ABCDE"[query] + fate, color=colour)

        table = drawn.figure.add_axes((0.73, 0.04, 0.26, 0.84))
        table.imshow(costs, cmap="Blues", vmin=-12, vmax=4, aspect="auto", alpha=0.35)
        table.set_xticks(range(3), [f"Drone {number}" for number in (1, 2, 3)], size=8)
        table.set_yticks(
            range(5), [f"{n}, score {s:.2f}" for n, s in zip("ABCDE", scores, strict=True)]
        )
        table.tick_params(length=0, labeltop=True, labelbottom=False)
        for (query, target), cost in np.ndenumerate(costs.numpy()):
            table.text(target, query, f"{cost:.2f}", ha="center", va="center")
        for query, target in given.items():
            corner = target - 0.46, query - 0.45
            table.add_patch(Rectangle(corner, 0.92, 0.9, ec=PREDICTED.colour, lw=2, fill=False))
        total = costs[pairs.query, pairs.target].sum()
        return drawn.finish(f"The cheapest matching costs {total:.2f}; dashed queries go without")


def matched_paths(look: Look) -> tuple[list[QueryPath], np.ndarray, np.ndarray]:
    """The paths of the queries that end up matched, their true boxes, and (pairs, stages) IoUs.

    Classes are left out of it, since the model's need not be the data's.
    """
    frame, last = look.subject.frame, look.trace.layers[-1].result
    logits = torch.tensor(last.probabilities).amax(1, keepdim=True).logit(1e-6)
    predictions = Predictions(logits[None], to_cxcywh(torch.tensor(last.boxes))[None])
    truths = torch.tensor(frame.objects.boxes)
    targets = Targets.of([truths], [torch.zeros(len(truths), dtype=torch.long)])
    pairs = match(predictions, targets, torch.tensor([frame.width, frame.height] * 2))
    paths = [QueryPath.of(look.trace, query) for query in pairs.query.tolist()]
    boxes, truths = torch.tensor(np.array([path.boxes for path in paths])), truths[pairs.target]
    return paths, truths.numpy(), iou_and_giou(boxes, truths[:, None])[0].numpy()


def draw_refinement(look: Look) -> Image.Image:
    """The matched query whose IoU changes most, for better or worse."""
    paths, truths, ious = matched_paths(look)
    row, pixels = np.abs(ious[:, -1] - ious[:, 0]).argmax(), look.subject.pixels
    path, panels = paths[row], {}
    layout = around(pixels, np.vstack([path.boxes, truths[row]]), len(path.boxes), margin=5)
    for stage, (box, score) in enumerate(zip(path.boxes, path.scores, strict=True)):
        name = f"Layer {stage}" if stage else "Proposal"
        picture = _outlined(Canvas(pixels, layout=layout), {TRUE: truths[row], PREDICTED: box})
        panels[f"{name}: IoU {ious[row, stage]:.2f}, score {score:.2f}"] = picture
    simulated = look.subject.dataset.simulated
    return in_a_row(panels, "The query whose IoU changed most", simulated, [TRUE, PREDICTED])


def draw_denoising(frame: Frame, simulated: bool, groups: int = 4) -> Image.Image:
    """What the denoiser makes of the frame's largest object."""
    pixels, box = frame.read(), frame.objects.boxes[frame.objects.areas.argmax()]
    targets = Targets.of([torch.tensor(box[None])], [torch.zeros(1, dtype=torch.long)])
    random = torch.Generator().manual_seed(0)
    extra = Denoiser(1, 8, groups)(targets, (frame.width, frame.height), random)
    copies = to_xyxy(extra.queries.boxes[0]).numpy()
    layout, panels = around(pixels, np.vstack([copies, box]), groups, margin=3), {}
    for group, (near, far) in enumerate(copies.reshape(groups, 2, 4), 1):
        boxes = {TRUE: box, NEAR: near, FAR: far}
        panels[f"Group {group}"] = _outlined(Canvas(pixels, layout=layout), boxes)
    return in_a_row(panels, "Denoising queries", simulated, [TRUE, NEAR, FAR])


def _outlined(canvas: Canvas, boxes: dict[Mark, np.ndarray]) -> Image.Image:
    canvas.boxes({mark: box[None] for mark, box in boxes.items()})
    return canvas.picture
