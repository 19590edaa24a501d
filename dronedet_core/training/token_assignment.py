"""Which tokens lie in which true boxes, for the salience and CAS losses."""

from typing import NamedTuple

import torch
from torch import Tensor

from dronedet_core.models.pyramid import Grid
from dronedet_core.training.targets import Targets

LEVEL_REACH = 8  # cells from a token to its box's farthest edge: 64 px at stride 8, and so on


class Assignment(NamedTuple):
    """One row for each token in each box."""

    place: Tensor  # the token's index among the batch's B × N
    box: Tensor  # the box's index among the batch's B × T
    offset: Tensor  # (rows, 2) from the box's centre to the token, in box sides
    rescued: Tensor  # the box holds no token's centre, and this is the nearest one
    owned: Tensor  # of the boxes that hold the token, this is the smallest


def assign_tokens(targets: Targets, grid: Grid) -> Assignment:
    image, token, target = _tokens_inside(targets, grid)
    empty = targets.present.clone()
    empty[image, target] = False
    empty_image, empty_target = empty.nonzero(as_tuple=True)
    height, width, stride, _ = grid.levels[0]
    column, row = (targets.boxes[empty][:, :2] / stride).long().unbind(1)
    nearest = row.clamp(0, height - 1) * width + column.clamp(0, width - 1)

    rescued = torch.arange(len(token) + len(nearest), device=grid.device) >= len(token)
    image, token = torch.cat([image, empty_image]), torch.cat([token, nearest])
    target = torch.cat([target, empty_target])
    boxes, place = targets.boxes[image, target], image * len(grid.cells) + token

    rank = boxes[:, 2:].prod(1).argsort(stable=True).argsort()  # by area, with no ties
    smallest = rank.new_zeros(len(targets.boxes) * len(grid.cells))
    smallest = smallest.scatter_reduce(0, place, rank, "amin", include_self=False)
    offset = (grid.cells[token, :2] - boxes[:, :2]) / boxes[:, 2:]
    box = image * targets.boxes.shape[1] + target
    return Assignment(place, box, offset, rescued, rank == smallest[place])


def _tokens_inside(targets: Targets, grid: Grid) -> tuple[Tensor, ...]:
    """Image, token and target of each pair. With several levels, each takes one range of sizes."""
    pairs = []
    for level, (height, width, stride, start) in enumerate(grid.levels):
        # Rows and columns are tested apart, which keeps 900 boxes on a stride-4 map affordable.
        inside, reach = [], []
        for axis, cells in enumerate((width, height)):
            centres = (torch.arange(cells, device=grid.device) + 0.5) * stride
            gap = (centres - targets.boxes[..., axis, None]).abs()  # (B, T, cells)
            half = targets.boxes[..., axis + 2, None] / 2
            inside.append((gap <= half) & targets.present[..., None])
            reach.append(gap + half)
        image, target, row = inside[1].nonzero(as_tuple=True)
        line, column = inside[0][image, target].nonzero(as_tuple=True)
        image, target, row = image[line], target[line], row[line]

        farthest = reach[0][image, target, column].maximum(reach[1][image, target, row])
        least = LEVEL_REACH * stride / 2 if level else 0
        most = LEVEL_REACH * stride if level < len(grid.levels) - 1 else torch.inf
        suits = (farthest > least) & (farthest <= most)
        pairs.append(torch.stack([image, start + row * width + column, target])[:, suits])
    return torch.cat(pairs, 1).unbind()
