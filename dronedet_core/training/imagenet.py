"""ImageNet weights for the two paper-size ResNets, from timm."""

import torch
from torch import Tensor

from dronedet_core.errors import InputError
from dronedet_core.inference.renaming import renamed
from dronedet_core.models.config import BottleneckResNetConfig, ModelConfig, ResNetConfig
from dronedet_core.models.detr import DETR

IMAGENET = "imagenet"

_BLOCKS = [
    *((rf"\.conv{layer + 1}\.", f".body.{layer}.conv.") for layer in range(3)),
    *((rf"\.bn{layer + 1}\.", f".body.{layer}.norm.") for layer in range(3)),
    *((rf"^layer{stage + 1}\.", f"stages.{stage}.") for stage in range(4)),
]
_RENAMES = {
    "resnet18d": [
        (r"^conv1\.0\.", "stem.0.conv."),
        (r"^conv1\.1\.", "stem.0.norm."),
        (r"^conv1\.3\.", "stem.1.conv."),
        (r"^conv1\.4\.", "stem.1.norm."),
        (r"^conv1\.6\.", "stem.2.conv."),
        (r"^bn1\.", "stem.2.norm."),
        (r"\.downsample\.1\.", ".shortcut.conv."),
        (r"\.downsample\.2\.", ".shortcut.norm."),
    ],
    "resnet50.a1_in1k": [
        (r"^conv1\.", "stem.0.conv."),
        (r"^bn1\.", "stem.0.norm."),
        (r"\.downsample\.0\.", ".shortcut.conv."),
        (r"\.downsample\.1\.", ".shortcut.norm."),
    ],
}


def load_imagenet(model: DETR, config: ModelConfig) -> set[str]:
    """Download timm's weights into the backbone. Returns the names of the tensors that it set."""
    names: dict[object, str] = {
        ResNetConfig(): "resnet18d",
        BottleneckResNetConfig(): "resnet50.a1_in1k",
    }
    if (name := names.get(config.backbone)) is None:
        raise InputError("Only the paper-size ResNet backbones have ImageNet weights.")
    import timm

    try:
        theirs = timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(f"timm's {name} could not be downloaded from huggingface.co.") from error
    model.backbone.load_state_dict(from_timm(name, theirs))
    return {f"backbone.{key}" for key in model.backbone.state_dict()}


def from_timm(name: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    converted = {}
    if name == "resnet18d":  # it has no shortcut layer in its first stage, so ours is the identity
        norm = torch.nn.BatchNorm2d(64).state_dict()
        converted = {f"stages.0.0.shortcut.norm.{key}": value for key, value in norm.items()}
        converted["stages.0.0.shortcut.conv.weight"] = torch.eye(64)[..., None, None]
    for key, value in weights.items():
        if not key.startswith("fc."):
            converted[renamed(key, _RENAMES[name] + _BLOCKS)] = value
    return converted
