"""Teach the token filter: Salience DETR's graded target, or GM-DETR's CAS (section 3.3)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from dronedet_core.models.cas import LARGEST_SHIFT, TokenGeometry
from dronedet_core.models.outputs import Filtering
from dronedet_core.models.pyramid import Grid
from dronedet_core.training.targets import Targets
from dronedet_core.training.token_assignment import Assignment, assign_tokens

SALIENCE_WEIGHT = 2.0
ALPHA, GAMMA = 0.25, 2.0
SalienceLoss = Callable[[Tensor, Tensor], Tensor]


def soft_focal(logits: Tensor, theta: Tensor) -> Tensor:
    """Salience DETR's loss, whose best score rises with the target θ."""
    p = logits.sigmoid()
    weight = ALPHA * theta * (1 - p) ** GAMMA + (1 - ALPHA) * (1 - theta) * p**GAMMA
    return weight * F.binary_cross_entropy_with_logits(logits, theta, reduction="none")


def printed_focal(logits: Tensor, theta: Tensor) -> Tensor:
    """Eqs. 24-25 as printed. The best score is 0 below θ = 0.5 and 1 above: the grading is lost."""
    p = logits.sigmoid()
    agreement = (1 + 2 * p * theta - p - theta).clamp(min=1e-6)
    return -ALPHA * (1 - agreement) ** GAMMA * agreement.log()


SALIENCE_LOSSES: dict[str, SalienceLoss] = {"soft-focal": soft_focal, "printed": printed_focal}


def filtering_losses(
    filtering: Filtering,
    token_logits: Tensor,
    targets: Targets,
    grid: Grid,
    kind: SalienceLoss,
    batch: Targets | None = None,
) -> dict[str, Tensor]:
    """The salience loss; with a geometry head, its L1 loss; with CAS, also that of the focus.

    Each is divided by a count of tokens in the whole `batch`, if `targets` is only a part of one.
    """
    tokens, geometry = assign_tokens(targets, grid), filtering.geometry
    counted = tokens if batch is None else assign_tokens(batch, grid)
    has_focus = geometry is not None and geometry.shift is not None
    positives = counted.place if has_focus else counted.place[~counted.rescued]  # where θ > 0
    errors = kind(filtering.salience, salience_targets(tokens, targets, filtering))
    terms = {"salience": SALIENCE_WEIGHT * errors.sum() / max(1, len(positives.unique()))}
    if geometry:
        owned = Assignment(*(part[tokens.owned] for part in tokens))
        count = counted.owned.sum().clamp(min=1)
        terms["geometry"] = geometry_loss(geometry, owned, targets, grid) / count
        if geometry.shift is not None:
            terms["focus"] = focus_loss(geometry.shift, owned, token_logits, targets) / count
    return terms


@torch.no_grad()
def salience_targets(tokens: Assignment, targets: Targets, filtering: Filtering) -> Tensor:
    """θ (B, N). It is detached, or the focus would flee to a corner to lower its own targets."""
    shift = filtering.geometry.shift if filtering.geometry else None
    if shift is None:  # Euclidean distance from the centre
        theta = (1 - tokens.offset.norm(dim=1)).where(~tokens.rescued, 0)
    else:  # eq. 8: Chebyshev distance from the focus
        focus = _box_means(shift.flatten(0, 1)[tokens.place], tokens.owned.float(), tokens, targets)
        theta = (1 - (tokens.offset - focus).abs().amax(1)).where(~tokens.rescued, 1)
    flat = torch.zeros_like(filtering.salience).flatten()
    return flat.scatter_reduce(0, tokens.place, theta, "amax").view_as(filtering.salience)


def geometry_loss(
    geometry: TokenGeometry, owned: Assignment, targets: Targets, grid: Grid
) -> Tensor:
    """Each token learns the way to its owner's centre, and its owner's size."""
    size = (
        targets.boxes.flatten(0, 1)[owned.box, 2:] / grid.cells[owned.place % len(grid.cells), 2:]
    )
    predicted = torch.cat([geometry.offset, geometry.log_size], -1).flatten(0, 1)[owned.place]
    return _summed_l1(predicted, torch.cat([-owned.offset * size, size.log()], 1))


def focus_loss(shift: Tensor, owned: Assignment, token_logits: Tensor, targets: Targets) -> Tensor:
    """The focus moves towards the part of a box where the encoder is surest of its class."""
    labels = targets.labels.flatten()[owned.box]
    sureness = token_logits.detach().flatten(0, 1)[owned.place, labels].sigmoid()
    centroid = _box_means(owned.offset, sureness, owned, targets)
    wanted = centroid.clamp(-LARGEST_SHIFT, LARGEST_SHIFT)
    return _summed_l1(shift.flatten(0, 1)[owned.place], wanted)


def _box_means(values: Tensor, weights: Tensor, tokens: Assignment, targets: Targets) -> Tensor:
    """For each row, the weighted mean of `values` (rows, 2) over the rows of the same box."""
    weighted = torch.cat([values * weights[:, None], weights[:, None]], 1)
    sums = weighted.new_zeros(targets.labels.numel(), 3).index_add(0, tokens.box, weighted)
    return (sums[:, :2] / sums[:, 2:].clamp(min=1e-20))[tokens.box]


def _summed_l1(predicted: Tensor, wanted: Tensor) -> Tensor:
    """Each token's mean error, added up."""
    return (predicted - wanted).abs().mean(1).sum()
