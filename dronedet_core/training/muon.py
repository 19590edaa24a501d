"""Muon: step a layer's weights equally far along every direction that its gradient holds.

A gradient is dominated by a few directions, and AdamW learns the rest slowly. In a run of minutes
those are most of what there is to learn.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
THINNEST = 16  # a matrix with fewer rows or columns is left to AdamW
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5  # Jordan et al.'s Newton-Schulz iteration
_HEADS = ("classify", "sampler", "offset_and_mask", "embedding", "learned", "background")


def suits_muon(name: str, parameter: Tensor) -> bool:
    """Hidden layers only: the rows of a head or of a table each have a meaning and a pace."""
    is_matrix = parameter.ndim in (2, 4) and min(len(parameter), parameter[0].numel()) >= THINNEST
    return is_matrix and not any(word in name for word in _HEADS)


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes no convolutions, and works on one matrix at a time, which is slow."""

    def __init__(self, groups: Iterable[dict], dtype: torch.dtype) -> None:
        super().__init__(groups, {})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[len(parameter), parameter[0].numel()].append(parameter)
            for shape, parameters in by_shape.items():
                directions = orthogonal(self._looking_ahead(parameters), self.dtype)
                weights = list(map(_as_matrix, parameters))
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                # Scaled to the size of AdamW's steps, so that both rates mean about the same.
                rate = group["lr"] * 0.2 * max(shape) ** 0.5
                torch._foreach_add_(weights, directions.float().unbind(), alpha=-rate)

    def _looking_ahead(self, parameters: list[nn.Parameter]) -> Tensor:
        """Nesterov's momentum for matrices of one shape, stacked."""
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch.stack(list(map(_as_matrix, torch._foreach_lerp(gradients, momenta, MOMENTUM))))


def orthogonal(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """(N, rows, columns) with every singular value brought near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT, dtype).mT
    a, b, c = _POLYNOMIAL
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _as_matrix(weight: Tensor) -> Tensor:
    """A view with one row for each output. Convolutions are stored with their channels last."""
    return (weight.permute(0, 2, 3, 1) if weight.ndim == 4 else weight).view(len(weight), -1)
