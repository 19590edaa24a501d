"""Turn a frame into one training example. Randomness comes from PyTorch's global generator."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from dronedet_core.data.dataset import Objects
from dronedet_core.data.images import Pixels
from dronedet_core.inference.preprocessing import Preprocessing, resize

OBJECT_CROP_SHARE = 0.8
LEAST_VISIBLE = 0.4  # a box with less of its area in the crop becomes background


class Example(NamedTuple):
    image: Tensor  # (1 or 3, side, side) from 0 to 1
    boxes: Tensor  # (N, 4) xyxy
    labels: Tensor  # (N,)


def whole_frame(pixels: Pixels, objects: Objects, side: int, prepare: Preprocessing) -> Example:
    """No augmentation: the frame, stretched to a square."""
    return _stretched(_example(pixels, objects, prepare), side)


_RT_DETR_TRANSFORMS = v2.Compose(
    [
        v2.RandomPhotometricDistort(p=0.5),
        v2.RandomZoomOut(fill=0),
        v2.RandomApply([v2.RandomIoUCrop()], p=0.8),
        v2.SanitizeBoundingBoxes(),
        v2.RandomHorizontalFlip(),
    ]
)


def rt_detr_view(pixels: Pixels, objects: Objects, side: int, prepare: Preprocessing) -> Example:
    """RT-DETR's augmentation: colour, zoom out, crop, flip, then stretch."""
    image, xyxy, labels = _example(pixels, objects, prepare)
    boxes = tv_tensors.BoundingBoxes(xyxy, format="XYXY", canvas_size=pixels.shape[:2])
    image, target = _RT_DETR_TRANSFORMS(image, {"boxes": boxes, "labels": labels})
    return _stretched(Example(image, target["boxes"].as_subclass(Tensor), target["labels"]), side)


def random_crop(pixels: Pixels, objects: Objects, side: int, prepare: Preprocessing) -> Example:
    """A square at about the scale of inference, usually around an object, flipped and relit."""
    zoom = math.exp(_uniform(-0.35, 0.35)) if _chance(0.5) else 1.0
    window = max(2, round(side / (prepare.scale * zoom)))
    height, width = pixels.shape[:2]
    if len(objects) and _chance(OBJECT_CROP_SHARE):
        box = objects.boxes[int(torch.randint(len(objects), ()))]
        x, y = ((box[axis] + box[axis + 2]) / 2 - _uniform(0.1, 0.9) * window for axis in (0, 1))
    else:
        x, y = (_uniform(0, length) - window / 2 for length in (width, height))
    left, top = max(0, min(int(x), width - window)), max(0, min(int(y), height - window))

    patch = pixels[top : top + window, left : left + window]
    if patch.shape[:2] != (window, window):
        patch = np.pad(
            patch, [(0, window - length) for length in patch.shape[:2]] + [(0, 0)], "edge"
        )
    shifted = objects.boxes - [left, top, left, top]
    inside = Objects.of(shifted.clip(0, window), objects.labels)
    inside = inside[inside.areas >= LEAST_VISIBLE * (shifted[:, 2:] - shifted[:, :2]).prod(1)]

    image, boxes, labels = whole_frame(patch, inside, side, prepare)
    if _chance(0.5):
        image = image.flip(2)
        boxes[:, [0, 2]] = side - boxes[:, [2, 0]]
    return Example(_relit(image), boxes, labels)


def mosaic(four: Sequence[Example]) -> Example:
    """Four crops as one picture. On a lone crop, every coarse cell would be next to the padding."""
    side = four[0].image.shape[-1]
    images, boxes, labels = zip(*four, strict=True)
    images = torch.broadcast_tensors(*images)  # grey beside colour
    shifts = side * torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]]).repeat(1, 2)
    return Example(
        torch.cat([torch.cat(images[:2], 2), torch.cat(images[2:], 2)], 1),
        torch.cat([each + shift for each, shift in zip(boxes, shifts, strict=True)]),
        torch.cat(labels),
    )


def _relit(image: Tensor) -> Tensor:
    """Another camera's gain, level and gamma."""
    gain, level = math.exp(_uniform(-0.4, 0.4)), _uniform(-0.12, 0.12)
    mean = image.mean()
    return ((image - mean) * gain + mean + level).clamp(0, 1) ** math.exp(_uniform(-0.3, 0.3))


def _example(pixels: Pixels, objects: Objects, prepare: Preprocessing) -> Example:
    boxes = torch.tensor(objects.boxes, dtype=torch.float32)
    return Example(prepare.to_tensor(pixels), boxes, torch.tensor(objects.labels))


def _stretched(example: Example, side: int) -> Example:
    height, width = example.image.shape[1:]
    boxes = example.boxes * torch.tensor([side / width, side / height] * 2)
    return Example(resize(example.image, side, side), boxes, example.labels)


def _uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def _chance(probability: float) -> bool:
    return _uniform(0, 1) < probability
