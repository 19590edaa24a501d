"""Box geometry. "xyxy" is (left, top, right, bottom); "cxcywh" is centre and size."""

import torch
from torch import Tensor


def to_xyxy(cxcywh: Tensor) -> Tensor:
    centre, size = cxcywh[..., :2], cxcywh[..., 2:]
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def to_cxcywh(xyxy: Tensor) -> Tensor:
    low, high = xyxy[..., :2], xyxy[..., 2:]
    return torch.cat([(low + high) / 2, high - low], -1)


def iou_and_giou(xyxy_a: Tensor, xyxy_b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes that broadcast: (N, 1, 4) with (M, 4) gives every pair."""
    low_a, high_a = xyxy_a[..., :2], xyxy_a[..., 2:]
    low_b, high_b = xyxy_b[..., :2], xyxy_b[..., 2:]
    overlap = _area((high_a.minimum(high_b) - low_a.maximum(low_b)).clamp(min=0))
    union = (_area(high_a - low_a) + _area(high_b - low_b) - overlap).clamp(min=1e-9)
    hull = _area(high_a.maximum(high_b) - low_a.minimum(low_b)).clamp(min=1e-9)
    iou = overlap / union
    return iou, iou - (hull - union) / hull


def _area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]
