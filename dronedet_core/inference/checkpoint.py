"""A checkpoint is one safetensors file: weights, and a JSON header. Nothing is ever unpickled."""

import json
import os
from pathlib import Path

import torch
from pydantic import Field, JsonValue, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dronedet_core.data.dataset import Category
from dronedet_core.errors import InputError, first_problem
from dronedet_core.files import replacing
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.models.config import ModelConfig
from dronedet_core.settings import Settings

FORMAT_VERSION = 1
RUN_CHECKPOINT = "model.safetensors"
SHIPPED_FOLDER = Path(__file__).parent.parent / "weights"
_HEADER_KEY = "dronedet"

Weights = dict[str, Tensor]


class Header(Settings):
    """Everything but the weights that is needed to use a model."""

    preset: str
    config: ModelConfig
    classes: tuple[Category, ...] = Field(min_length=1, max_length=5000)
    preprocessing: Preprocessing
    threshold: float = Field(default=0.5, ge=0, le=1)
    training: dict[str, JsonValue] = Field(default_factory=dict)  # how the weights came about


def shipped_weights() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_FOLDER.glob("*.safetensors"))}


def find_checkpoint(checkpoint: str | os.PathLike[str]) -> Path:
    """The file behind a path, a run's folder or the name of shipped weights."""
    path = Path(checkpoint)
    file = path / RUN_CHECKPOINT if path.is_dir() else path
    if file.is_file():
        return file
    if str(checkpoint) in shipped_weights():
        return shipped_weights()[str(checkpoint)]
    if path.is_dir():
        raise InputError(f"{path} holds no {RUN_CHECKPOINT}.")
    names = ", ".join(shipped_weights())
    raise InputError(f"{checkpoint} is not a file, a run's folder or shipped weights ({names}).")


def write_checkpoint(path: Path, header: Header, weights: Weights, half: bool = False) -> None:
    """`half` halves the matrices only: norm statistics can leave fp16's range."""
    stored = {
        name: (tensor.half() if half and tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in weights.items()
    }
    fields = {"format_version": FORMAT_VERSION} | header.model_dump(mode="json")
    with replacing(path) as scratch:
        scratch.write_bytes(save(stored, {_HEADER_KEY: json.dumps(fields)}))


def read_checkpoint(path: Path) -> tuple[Header, Weights]:
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            header = None if text is None else _parse_header(text, path)
            weights = file.get_tensors()
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{path} is not a whole safetensors file (.pt and .pth pickles are never opened)."
        ) from error
    if not all(torch.isfinite(tensor).all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged: some of its weights are not finite.")
    if header is not None:
        return header, weights
    from dronedet_core.inference.huggingface import convert_rt_detr

    config, classes, weights = convert_rt_detr(path, weights)
    header = Header(
        preset="rt-detr",
        config=config,
        classes=classes,
        preprocessing=Preprocessing(size=640),
        training={"pretrained_backbone": True},
    )
    return header, weights


def _parse_header(text: str, path: Path) -> Header:
    try:
        fields = json.loads(text)
        version = int(fields.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its header cannot be read.") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this dronedet reads up to {FORMAT_VERSION}; upgrade."
        )
    try:
        return Header.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} has a bad header ({first_problem(error)}).") from error
