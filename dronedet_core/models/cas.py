"""The model's half of CAS (GM-DETR, section 3.3): each token guesses the box that it lies in.

The other half, the Chebyshev target, is in training/salience_loss.py.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dronedet_core.models.layers import MLP

LARGEST_SHIFT = 0.25  # of the focus from the centre, in box sides


class TokenGeometry(NamedTuple):
    """All of shape (B, N, 2), for x and y."""

    offset: Tensor  # from the token to its box's centre, in cells
    log_size: Tensor  # of the box, in cells
    shift: Tensor | None  # from that centre to the focus, in box sides; None without CAS

    @property
    def size(self) -> Tensor:
        """In cells, and at least one."""
        return self.log_size.clamp(0, 10).exp()

    def distance_to_focus(self) -> Tensor:
        """(B, N): Chebyshev distance in box sides: 0.5 reaches from centre to edge."""
        to_focus = self.offset / self.size + (0 if self.shift is None else self.shift)
        return to_focus.abs().amax(-1)


class GeometryHead(nn.Module):
    """BBS and GRE need the box alone. CAS adds the focus: the part of an object that tells most."""

    def __init__(self, width: int, focus: bool) -> None:
        super().__init__()
        self.mlp = MLP(width, width // 2, width // 2, 6 if focus else 4)

    def forward(self, tokens: Tensor) -> TokenGeometry:  # (B, N, C)
        offset, log_size, *focus = self.mlp(tokens).split(2, -1)
        shift = LARGEST_SHIFT * torch.tanh(focus[0]) if focus else None
        return TokenGeometry(offset, log_size, shift)
