"""Start from weights that already know something."""

import re

import torch
from torch import Tensor

from dronedet_core.data.dataset import Category, label_map
from dronedet_core.errors import InputError
from dronedet_core.inference.detector import Detector
from dronedet_core.models.config import ModelConfig, ResNetConfig
from dronedet_core.models.detr import DETR

IMAGENET = "imagenet"


def copy_weights(model: DETR, classes: tuple[Category, ...], source: Detector) -> set[str]:
    """Copy what fits by name and shape; classes keep their rows by name. Returns the names."""
    rows = torch.from_numpy(label_map(classes, source.header.classes))
    ours, copied = model.state_dict(), set()
    for name, theirs in source.model.state_dict().items():
        if name not in ours:
            continue
        if ".classify." in name:
            if ours[name].shape[1:] == theirs.shape[1:] and (rows >= 0).any():
                ours[name][rows >= 0] = theirs[rows[rows >= 0]]
                copied.add(name)
        elif ours[name].shape == theirs.shape:
            ours[name].copy_(theirs)
            copied.add(name)
    if not any(ours[name].ndim > 1 for name in copied):
        raise InputError(f"No layer of {source.name} ({source.header.preset}) fits this model.")
    return copied


def load_imagenet(model: DETR, config: ModelConfig) -> set[str]:
    """Download timm's ImageNet weights into the backbone. Returns what was copied."""
    if config.backbone != ResNetConfig():
        raise InputError("Only the paper-size ResNet backbone has ImageNet weights.")
    import timm

    try:
        theirs = timm.create_model("resnet18d", pretrained=True).state_dict()
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(f"timm's resnet18d could not be downloaded: {error}") from error
    model.backbone.load_state_dict(from_timm_resnet18d(theirs))
    return {f"backbone.{name}" for name in model.backbone.state_dict()}


_TIMM_RENAMES = [
    (r"^conv1\.0\.", "stem.0.conv."),
    (r"^conv1\.1\.", "stem.0.norm."),
    (r"^conv1\.3\.", "stem.1.conv."),
    (r"^conv1\.4\.", "stem.1.norm."),
    (r"^conv1\.6\.", "stem.2.conv."),
    (r"^bn1\.", "stem.2.norm."),
    (r"\.conv1\.", ".body.0.conv."),
    (r"\.bn1\.", ".body.0.norm."),
    (r"\.conv2\.", ".body.1.conv."),
    (r"\.bn2\.", ".body.1.norm."),
    (r"\.downsample\.1\.", ".shortcut.conv."),
    (r"\.downsample\.2\.", ".shortcut.norm."),
    *((rf"^layer{stage + 1}\.", f"stages.{stage}.") for stage in range(4)),
]


def from_timm_resnet18d(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm's model has no shortcut layer in its first stage, so ours starts as the identity."""
    shortcut = torch.nn.BatchNorm2d(64).state_dict()
    converted = {f"stages.0.0.shortcut.norm.{name}": value for name, value in shortcut.items()}
    converted["stages.0.0.shortcut.conv.weight"] = torch.eye(64)[..., None, None]
    for name, value in weights.items():
        if not name.startswith("fc."):
            for pattern, replacement in _TIMM_RENAMES:
                name = re.sub(pattern, replacement, name)
            converted[name] = value
    return converted
