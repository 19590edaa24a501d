"""Supervise a proposal head at every token, so that one step teaches far more than its matches."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dronedet_core.models.pyramid import Grid
from dronedet_core.training.set_loss import box_loss
from dronedet_core.training.targets import Targets

WIDEST_BOX = 8  # cells; a larger box moves to the next level
REACH = 3  # cells from a box's centre, beyond which its Gaussian counts as 0


def dense_loss(
    logits: Tensor, boxes: Tensor, targets: Targets, grid: Grid
) -> tuple[Tensor, Tensor]:
    """Token `logits` (B, N, K) learn a Gaussian on each object, and `boxes` (B, N, 4) its box."""
    image, _ = targets.present.nonzero(as_tuple=True)
    truths, labels = targets.boxes[targets.present], targets.labels[targets.present]
    token, heat = gaussians(truths, grid)  # (objects, cells around each)
    place = image[:, None] * logits.shape[1] + token

    wanted = _highest(heat, place * logits.shape[2] + labels[:, None], logits.numel()).view_as(
        logits
    )
    focus = (logits.sigmoid() - wanted).square()
    scores = focus * F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")

    # Where Gaussians overlap, a token learns the box of the stronger one.
    owned = heat >= _highest(heat, place, logits.shape[0] * logits.shape[1])[place]
    weight = (heat * owned).square()
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1e-6)
    errors, _ = box_loss(boxes.flatten(0, 1)[place], truths[:, None], grid.box_scale)
    return scores.sum() / targets.divisor, (errors * weight).sum() / targets.divisor


def gaussians(boxes: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """The tokens around each box, on the level that suits its size, and a Gaussian's value there.

    The token nearest to the centre has exactly 1, however small the box.
    """
    strides = grid.table[2]
    level = (boxes[:, 2:].prod(1, keepdim=True).sqrt() > WIDEST_BOX * strides[:-1]).sum(1)
    height, width, stride, start = grid.table[:, level, None]  # (objects, 1) each
    steps = torch.arange(-REACH, REACH + 1, device=boxes.device)

    def along(axis: int, cells: Tensor) -> tuple[Tensor, Tensor]:
        centre = boxes[:, axis, None] / stride
        sigma = (boxes[:, axis + 2, None] / stride / 6).clamp(0.5, WIDEST_BOX / 6)  # within REACH
        cell = centre.long().minimum(cells - 1) + steps
        exponent = ((cell + 0.5 - centre) / sigma).square() / 2
        value = (exponent[:, REACH, None] - exponent).exp() * ((cell >= 0) & (cell < cells))
        return cell.clamp(min=0).minimum(cells - 1), value

    (column, across), (row, down) = along(0, width), along(1, height)
    token = (start + row * width)[:, :, None] + column[:, None]
    return token.flatten(1), (down[:, :, None] * across[:, None]).flatten(1)


def _highest(values: Tensor, places: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).scatter_reduce(0, places.flatten(), values.flatten(), "amax")
