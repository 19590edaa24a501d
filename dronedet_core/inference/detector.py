"""A model with all that it needs to turn an image into boxes."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from dronedet_core.data.dataset import Category
from dronedet_core.data.images import ImageSource, Pixels, is_colourful, read_image
from dronedet_core.data.reading import AS_IS, Polarity, Reading, Window
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import (
    RUN_CHECKPOINT,
    Header,
    find_checkpoint,
    read_checkpoint,
    write_checkpoint,
)
from dronedet_core.inference.cuda_graphs import Replayer
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.devices import pick_device
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.inference.readout import Readout
from dronedet_core.inference.recording import recording
from dronedet_core.inference.stitching import join_stages, join_traces
from dronedet_core.inference.tiling import Tiling, plan_tiles
from dronedet_core.inference.trace import Stage, Trace
from dronedet_core.models.build import build_model
from dronedet_core.models.detr import DETR
from dronedet_core.models.presets import named_config

log = logging.getLogger(__name__)

CROWDED_SHARE = 0.8  # of the queries that find something, from which more might have found more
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
        self._warned: set[str] = set()
        self.lock = threading.Lock()  # held for each forward pass, so that hooks see only their own
        self.cuda_graphs = False  # whether `predict` replays its passes on a GPU
        self._replayer = Replayer(self.model)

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

    def predict(
        self,
        image: ImageSource,
        threshold: float | None = None,
        *,
        polarity: Polarity = "white-hot",
        window: tuple[float, float] | None = None,
        tile: bool | None = None,
    ) -> Detections:
        """The detections that score `threshold` or more; by default, the checkpoint's own.

        `window` is the range of raw values to show the model. A large image is read in tiles,
        unless `tile` is False; True cuts up any image.
        """
        threshold = self._checked(threshold)
        (final,) = self._stages(image, Reading(polarity, window), tile, "final")
        return final.detections(threshold)

    def before_and_after(self, image: ImageSource) -> list[Stage]:
        """Every query as the decoder gets it and as it leaves it, at far less cost than a trace."""
        return self._stages(image, AS_IS, None, "selection.proposals", "final")

    @torch.inference_mode()
    def _stages(
        self, image: ImageSource, reading: Reading, tile: bool | None, *names: str
    ) -> list[Stage]:
        """The predictions of these names in the model's outputs, each joined across the tiles."""
        pixels, tiling = self._read(image, reading, tile)
        stages: list[list[Stage]] = [[] for _ in names]
        for images, readout in self._inputs(pixels, tiling):
            with self.lock:
                outputs = (self._replayer if self.cuda_graphs else self.model)(images)
                for name, tiles in zip(names, stages, strict=True):
                    tiles.append(readout.stage(attrgetter(name)(outputs)))
        self._check_queries_suffice(stages[-1])
        return [join_stages(tiles, tiling, self.threshold) for tiles in stages]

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
        """The same forward passes as `predict`, with what happened at each stage."""
        threshold = self._checked(threshold)
        pixels, tiling = self._read(image, Reading(polarity, window), tile)
        traces = []
        for images, readout in self._inputs(pixels, tiling):
            with self.lock, recording(self.model) as recorded:
                traces.append(readout.trace(self.model(images), recorded, pixels, threshold))
        self._check_queries_suffice([trace.layers[-1].result for trace in traces])
        return join_traces(traces, self.threshold, threshold)

    def choose_reading(self, polarity: Polarity | None, window: Window | None) -> Reading:
        """How to read files, given what the user said. Polarity defaults to the training data's.

        Its window is only mentioned: on another camera's values it would leave frames blank.
        """
        training = self.header.training
        if polarity is None and training.get("polarity") == "black-hot":
            polarity = "black-hot"
            log.warning(
                f"{self.name} learned from black-hot frames, so these are read as black-hot; "
                "if they are not, add --polarity white-hot."
            )
        if window is None and isinstance(trained := training.get("window"), list):
            log.warning(
                f"{self.name} learned with --window {' '.join(map(str, trained))}; "
                "add it if these frames are from the same camera."
            )
        return Reading(polarity or "white-hot", window)

    def ignores_colour_of(self, pixels: Pixels) -> bool:
        return self.header.preprocessing.grey and is_colourful(pixels)

    def _read(
        self, image: ImageSource, reading: Reading, tile: bool | None
    ) -> tuple[Pixels, Tiling]:
        pixels = read_image(image, reading)
        if "colour" not in self._warned and self.ignores_colour_of(pixels):
            self._warned.add("colour")
            log.warning(
                f"{self.name} learned from grey images, so it sees only the brightness of "
                "colour ones; export false-colour thermal frames as white-hot."
            )
        size = (pixels.shape[1], pixels.shape[0])
        return pixels, plan_tiles(size, self.header.preprocessing, tile)

    def _inputs(self, pixels: Pixels, tiling: Tiling) -> Iterator[tuple[Tensor, Readout]]:
        for index, tile in enumerate(tiling.tiles):
            images = tile.input(pixels, self.header.preprocessing)
            yield images.to(self.device), Readout(tiling, index, self.header.classes)

    def _check_queries_suffice(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            busy = stage.probabilities.max(1) >= self.threshold
            if "queries" not in self._warned and busy.mean() >= CROWDED_SHARE:
                self._warned.add("queries")
                cure = (
                    'raise "queries.count" with Detector.changed'
                    if self.header.config.any_size
                    else "tiling, or training with a higher queries.count, makes room"
                )
                log.warning(
                    f"{self.name} can report at most {len(busy)} objects in "
                    f"{'this image' if len(stages) == 1 else 'a tile of this image'} and found "
                    f"{busy.sum()}, so it may have missed others; {cure}."
                )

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
