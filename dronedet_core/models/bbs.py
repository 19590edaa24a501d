"""BBS (GM-DETR, section 3.3): keep tokens on objects' boundaries, not only at their centres."""

import torch
from torch import Tensor

from dronedet_core.models.cas import TokenGeometry

CENTRE_RADIUS = 0.25  # in box sides


def is_centre(geometry: TokenGeometry) -> Tensor:
    """(B, N): whether a token lies near the focus that it predicts. All others are "boundary"."""
    return geometry.distance_to_focus() <= CENTRE_RADIUS


def balanced_priority(salience: Tensor, centre: Tensor, boundary_ratio: float) -> Tensor:
    """(B, N) priorities that deal from two queues, each in order of salience.

    `boundary_ratio` boundary tokens are dealt for each centre token, until one queue runs out.
    """
    order = salience.argsort(descending=True, stable=True)
    centre = centre.gather(1, order)
    turn = torch.where(centre, centre.cumsum(1) - 0.5, ((~centre).cumsum(1) - 0.5) / boundary_ratio)
    turn = turn + 0.125 * ~centre / max(1, boundary_ratio)  # on a tie, the centre goes first
    return torch.empty_like(salience).scatter(1, order, -turn)
