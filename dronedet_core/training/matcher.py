"""Hungarian matching: give each true box the one query that explains it most cheaply."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dronedet_core.boxes import iou_and_giou, to_xyxy
from dronedet_core.models.outputs import Predictions
from dronedet_core.training.targets import Targets

CLASS_COST, L1_COST, GIOU_COST = 2.0, 5.0, 2.0
ALPHA, GAMMA = 0.25, 2.0


class Pairs(NamedTuple):
    """Pair n joins query `query[n]` of image `image[n]` to that image's box `target[n]`."""

    image: Tensor
    query: Tensor
    target: Tensor


@torch.no_grad()
def match(predictions: Predictions, targets: Targets, box_scale: Tensor) -> Pairs:
    """If an image has more boxes than queries, the dearest boxes go without."""
    # Costs that are not finite would be SciPy's error; this way the loss shows them.
    costs = matching_costs(predictions, targets, box_scale).nan_to_num().cpu().numpy()
    pairs = []
    for image, count in enumerate(targets.present.sum(1).tolist()):
        query, target = linear_sum_assignment(costs[image, :, :count])
        pairs.append([np.full_like(query, image), query, target])
    return Pairs(*torch.from_numpy(np.hstack(pairs)).to(box_scale.device))


def matching_costs(predictions: Predictions, targets: Targets, box_scale: Tensor) -> Tensor:
    """(B, Q, T): how much the loss would grow if a query were given a box."""
    logits = predictions.logits.take_along_dim(targets.labels[:, None], 2)
    probability = logits.sigmoid()
    as_object = ALPHA * (1 - probability) ** GAMMA * F.softplus(-logits)
    as_background = (1 - ALPHA) * probability**GAMMA * F.softplus(logits)

    boxes, truths = predictions.boxes[:, :, None], targets.boxes[:, None]
    l1 = ((boxes - truths) / box_scale).abs().sum(-1)
    _, giou = iou_and_giou(to_xyxy(boxes), to_xyxy(truths))
    return CLASS_COST * (as_object - as_background) + L1_COST * l1 - GIOU_COST * giou
