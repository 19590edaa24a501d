"""The loss on one set of queries, once each true box has its query."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from dronedet_core.boxes import iou_and_giou, to_xyxy
from dronedet_core.models.outputs import Predictions
from dronedet_core.training.matcher import Pairs
from dronedet_core.training.targets import Targets

L1_WEIGHT, GIOU_WEIGHT = 5.0, 2.0
ClassLoss = Callable[[Tensor, Tensor, Tensor], Tensor]


def varifocal(logits: Tensor, iou: Tensor, matched: Tensor) -> Tensor:
    """Teach a match to score its own IoU. A poor match counts little, as does easy background."""
    weight = torch.where(matched, iou, 0.75 * logits.detach().sigmoid() ** 2)
    return F.binary_cross_entropy_with_logits(logits, iou, weight, reduction="sum")


def matchability(logits: Tensor, iou: Tensor, matched: Tensor) -> Tensor:
    """DEIM's loss: every match counts in full, even at the IoU of 0 that tiny boxes often have."""
    weight = torch.where(matched, 1.0, logits.detach().sigmoid() ** 1.5)
    return F.binary_cross_entropy_with_logits(logits, iou**1.5, weight, reduction="sum")


CLASS_LOSSES: dict[str, ClassLoss] = {"varifocal": varifocal, "matchability": matchability}


def box_loss(boxes: Tensor, truths: Tensor, box_scale: Tensor) -> tuple[Tensor, Tensor]:
    """For boxes (N, 4) and their truths: 5·L1 + 2·(1 − GIoU), and the detached IoU."""
    iou, giou = iou_and_giou(to_xyxy(boxes), to_xyxy(truths))
    l1 = ((boxes - truths) / box_scale).abs().sum(-1)
    return L1_WEIGHT * l1 + GIOU_WEIGHT * (1 - giou), iou.detach()


def set_loss(
    predictions: Predictions, targets: Targets, pairs: Pairs, box_scale: Tensor, kind: ClassLoss
) -> tuple[Tensor, Tensor]:
    """The class loss of all queries and the box loss of the matched ones, for each true box."""
    image, query, target = pairs
    boxes, iou = box_loss(predictions.boxes[image, query], targets.boxes[image, target], box_scale)
    places = (image, query, targets.labels[image, target])
    quality = torch.zeros_like(predictions.logits).index_put(places, iou)
    matched = torch.zeros_like(quality, dtype=torch.bool)
    matched[places] = True
    classes = kind(predictions.logits, quality, matched)
    return classes / targets.divisor, boxes.sum() / targets.divisor
