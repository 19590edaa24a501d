"""A model with all that it needs to turn an image into boxes."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from dronedet_core.data.dataset import Category
from dronedet_core.data.images import ImageSource, Pixels, is_colourful, read_image
from dronedet_core.data.reading import Polarity, Reading
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import (
    RUN_CHECKPOINT,
    Header,
    find_checkpoint,
    read_checkpoint,
    write_checkpoint,
)
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.devices import pick_device
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.inference.readout import Readout, recording
from dronedet_core.inference.trace import Trace
from dronedet_core.models.build import build_model
from dronedet_core.models.detr import DETR
from dronedet_core.models.presets import named_config

log = logging.getLogger(__name__)

_USUAL_INPUT = {
    "peak": Preprocessing(),
    "anchor": Preprocessing(size=640),
    "salience": Preprocessing(size=800, keep_shape=True, imagenet_statistics=True),
}


class Detector:
    """Runs in fp32, changes nothing in its model, and may be shared between threads."""

    def __init__(self, model: DETR, header: Header, name: str | None = None) -> None:
        self.model = model.eval()
        self.header = header
        self.name = name or header.preset
        self._warned = False
        self._lock = threading.Lock()  # a trace's hooks must see only its own forward pass

    @classmethod
    def load(cls, checkpoint: str | os.PathLike[str], device: str | None = None) -> Self:
        """Open a checkpoint file, a run's folder, shipped weights or a Hugging Face RT-DETR."""
        target = pick_device(device)
        path = find_checkpoint(checkpoint)
        header, weights = read_checkpoint(path)
        model = _filled_model(header, weights, f"{path} holds weights that do not fit its config.")
        name = path.absolute().parent.name if path.name == RUN_CHECKPOINT else path.stem
        return cls(model.to(target), header, name)

    @classmethod
    def create(cls, preset: str, classes: Sequence[str], device: str | None = None) -> Self:
        """An untrained model of a preset, or of an ablation row such as "drone-detr:table6-b"."""
        if isinstance(classes, str) or not classes:
            raise InputError('`classes` is a list of one or more names, such as ["drone"].')
        config = named_config(preset)
        header = Header(
            preset=preset,
            config=config,
            classes=tuple(Category(id=id, name=name) for id, name in enumerate(classes, 1)),
            preprocessing=_USUAL_INPUT[config.queries.kind],
        )
        return cls(build_model(config, len(classes)).to(pick_device(device)), header)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """The same weights under other settings, such as {"queries.count": 50}."""
        header = self.header.changed({"config": self.header.config.changed(changes)})
        misfit = f"Changing {', '.join(changes)} needs other weights; train such a model instead."
        model = _filled_model(header, self.model.state_dict(), misfit)
        return type(self)(model.to(self.device), header, self.name)

    def save(self, path: str | os.PathLike[str], half: bool = False) -> None:
        write_checkpoint(Path(path), self.header, self.model.state_dict(), half)

    @property
    def classes(self) -> list[str]:
        return [category.name for category in self.header.classes]

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @property
    def threshold(self) -> float:
        return self.header.threshold

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    @torch.inference_mode()
    def predict(
        self,
        image: ImageSource,
        threshold: float | None = None,
        *,
        polarity: Polarity = "white-hot",
        window: tuple[float, float] | None = None,
        tile: bool | None = None,
    ) -> Detections:
        """The detections that score `threshold` or more; by default, the checkpoint's own."""
        threshold = self._checked(threshold)
        images, readout = self._prepare(image, Reading(polarity, window))
        with self._lock:
            outputs = self.model(images)
        return readout.stage(outputs.final).detections(threshold)

    @torch.inference_mode()
    def trace(
        self,
        image: ImageSource,
        threshold: float | None = None,
        *,
        polarity: Polarity = "white-hot",
        window: tuple[float, float] | None = None,
        tile: bool | None = None,
    ) -> Trace:
        """The same forward pass as `predict`, with what happened at each stage."""
        threshold = self._checked(threshold)
        images, readout = self._prepare(image, Reading(polarity, window))
        with self._lock, recording(self.model) as recorded:
            outputs = self.model(images)
        return readout.trace(outputs, recorded, threshold)

    def ignores_colour_of(self, pixels: Pixels) -> bool:
        return self.header.preprocessing.grey and is_colourful(pixels)

    def _prepare(self, image: ImageSource, reading: Reading) -> tuple[Tensor, Readout]:
        pixels = read_image(image, reading)
        if not self._warned and self.ignores_colour_of(pixels):
            log.warning(
                f"{self.name} learned from grey images, so it sees only the brightness of "
                "colour ones; export false-colour thermal frames as white-hot."
            )
            self._warned = True
        images, factors = self.header.preprocessing.prepare(pixels)
        readout = Readout(factors, (pixels.shape[1], pixels.shape[0]), self.header.classes)
        return images.to(self.device), readout

    def _checked(self, threshold: float | None) -> float:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"A threshold lies between 0 and 1, and {threshold} does not.")
        return self.threshold if threshold is None else threshold


def _filled_model(header: Header, weights: Mapping[str, Tensor], misfit: str) -> DETR:
    with torch.random.fork_rng(devices=[]):  # loading must not disturb a caller's random numbers
        model = build_model(header.config, len(header.classes))
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(misfit) from error
    return model
