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
MOST_ZOOM = 1.42  # of a crop, in or out
LEAST_VISIBLE = 0.4  # a box with less of its area in the crop becomes background


class Example(NamedTuple):
    image: Tensor  # (1 or 3, H, W) from 0 to 1
    boxes: Tensor  # (N, 4) xyxy
    labels: Tensor  # (N,)


def whole_frame(pixels: Pixels, objects: Objects, side: int, prepare: Preprocessing) -> Example:
    """No augmentation: the frame, stretched to a square."""
    return _stretched(_example(pixels, objects, prepare), side, side)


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
    return _stretched(
        Example(image, target["boxes"].as_subclass(Tensor), target["labels"]), side, side
    )


def salience_view(pixels: Pixels, objects: Objects, side: int, prepare: Preprocessing) -> Example:
    """Salience DETR's augmentation: crop half of the time, shrink by up to 0.6, flip."""
    if _chance(0.5):
        # Cuts of 384 to 600 px from an image resized to a short side of 400 to 600.
        height, width = pixels.shape[:2]
        unit = min(height, width) / _uniform(400, 600)
        cut = [max(1, min(length, round(_uniform(384, 600) * unit))) for length in (width, height)]
        left, top = int(_uniform(0, width - cut[0])), int(_uniform(0, height - cut[1]))
        pixels, objects = _cropped(pixels, objects, left, top, cut[0], cut[1])
    width, height = prepare.resized(pixels.shape[1], pixels.shape[0])
    shrink = _uniform(0.6, 1)
    size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
    return _maybe_flipped(_stretched(_example(pixels, objects, prepare), *size))


def random_crop(pixels: Pixels, objects: Objects, side: int, prepare: Preprocessing) -> Example:
    """A square at about the scale of inference, usually around an object, flipped and relit."""
    zoom = MOST_ZOOM ** _uniform(-1, 1) if _chance(0.5) else 1.0
    window = max(2, round(side / (prepare.scale * zoom)))
    height, width = pixels.shape[:2]
    if len(objects) and _chance(OBJECT_CROP_SHARE):
        box = objects.boxes[int(torch.randint(len(objects), ()))]
        x, y = ((box[axis] + box[axis + 2]) / 2 - _uniform(0.1, 0.9) * window for axis in (0, 1))
    else:
        x, y = (_uniform(0, length) - window / 2 for length in (width, height))
    left, top = max(0, min(int(x), width - window)), max(0, min(int(y), height - window))

    patch, inside = _cropped(pixels, objects, left, top, window, window)
    image, boxes, labels = _maybe_flipped(whole_frame(patch, inside, side, prepare))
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


def _cropped(
    pixels: Pixels, objects: Objects, left: int, top: int, width: int, height: int
) -> tuple[Pixels, Objects]:
    patch = pixels[top : top + height, left : left + width]
    if patch.shape[:2] != (height, width):
        patch = np.pad(
            patch, [(0, height - len(patch)), (0, width - patch.shape[1]), (0, 0)], "edge"
        )
    shifted = objects.boxes - [left, top, left, top]
    inside = Objects.of(shifted.clip(0, [width, height] * 2), objects.labels)
    return patch, inside[inside.areas >= LEAST_VISIBLE * (shifted[:, 2:] - shifted[:, :2]).prod(1)]


def _stretched(example: Example, width: int, height: int) -> Example:
    old_height, old_width = example.image.shape[1:]
    boxes = example.boxes * torch.tensor([width / old_width, height / old_height] * 2)
    return Example(resize(example.image, width, height), boxes, example.labels)


def _maybe_flipped(example: Example) -> Example:
    if not _chance(0.5):
        return example
    boxes = example.boxes.clone()
    boxes[:, [0, 2]] = example.image.shape[2] - boxes[:, [2, 0]]
    return Example(example.image.flip(2), boxes, example.labels)


def _uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def _chance(probability: float) -> bool:
    return _uniform(0, 1) < probability
