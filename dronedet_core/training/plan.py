"""Settle everything about a run before it starts, so that a bad request costs nothing."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import Header
from dronedet_core.inference.detector import Detector
from dronedet_core.models.build import build_model
from dronedet_core.models.config import ModelConfig
from dronedet_core.models.detr import DETR
from dronedet_core.models.presets import named_config
from dronedet_core.training.fit_to_data import fit_to_data
from dronedet_core.training.imagenet import IMAGENET, load_imagenet
from dronedet_core.training.objective import Objective
from dronedet_core.training.pretrained import copy_weights
from dronedet_core.training.recipes import Recipe, recipe_for
from dronedet_core.training.team import Team
from dronedet_core.training.trainer import Trainer

DEFAULT_MODEL = "gm-detr-nano"
DEFAULT_MINUTES = 5.0  # for a recipe that has no number of epochs


@dataclass(frozen=True)
class Length:
    """A run ends after so many steps, or so many seconds of optimisation."""

    steps: float = math.inf
    seconds: float = math.inf

    def progress(self, steps: int, seconds: float) -> float:
        return min(1.0, max(steps / self.steps, seconds / self.seconds))


def run_length(
    recipe: Recipe, frames: int, minutes: float | None, steps: int | None, epochs: int | None
) -> Length:
    given = [value for value in (minutes, steps, epochs) if value is not None]
    if len(given) > 1 or not all(0 < value < math.inf for value in given):
        raise InputError("Give one of minutes, steps and epochs at most, as a positive number.")
    if not given:
        epochs = recipe.epochs
    if epochs:
        steps = math.ceil(epochs * frames / recipe.batch_size)
    return Length(steps=steps) if steps else Length(seconds=60 * (minutes or DEFAULT_MINUTES))


class _Request(ModelConfig):
    """One namespace for changes: the model's settings, and the recipe's under "recipe"."""

    recipe: Recipe


def all_settings(config: ModelConfig, recipe: Recipe) -> _Request:
    return _Request(**dict(config), recipe=recipe)


@dataclass(frozen=True)
class Plan:
    model: DETR
    header: Header
    recipe: Recipe
    pretrained: set[str]  # the names of the tensors that did not start at random
    pretrained_backbone: bool  # on ImageNet or COCO, which a paper recipe then protects

    def trainer(
        self, device: torch.device, seed: int = 0, accumulate: int = 1, team: Team | None = None
    ) -> Trainer:
        classes, width = len(self.header.classes), self.header.config.width
        objective = Objective(self.model, self.recipe, classes, width).to(device)
        return Trainer(objective, self.recipe, self.pretrained_backbone, seed, accumulate, team)


def make_plan(
    dataset: Dataset,
    preset: str | None,
    changes: Mapping[str, Any],
    init: str | os.PathLike[str] | None,
    seed: int,
) -> Plan:
    """With no `preset`, the model is that of `init`, or else the default."""
    source = Detector.load(init, "cpu") if init and init != IMAGENET else None
    inherited = source.header.config if source and preset is None else None
    preset = preset or (source.header.preset if source else DEFAULT_MODEL)
    config, recipe = settle(preset, changes, inherited)
    recipe, preprocessing = fit_to_data(recipe, dataset)

    torch.manual_seed(seed)
    model = build_model(config, len(dataset.classes))
    pretrained: set[str] = set()
    if source:
        pretrained = copy_weights(model, dataset.classes, source)
    elif init:
        pretrained = load_imagenet(model, config)
    statistics = source.header.preprocessing.imagenet_statistics if source else True
    if init:  # pretrained weights decide; otherwise the recipe does
        preprocessing = preprocessing.changed({"imagenet_statistics": statistics})
    header = Header(
        preset=preset, config=config, classes=dataset.classes, preprocessing=preprocessing
    )
    whole = all(f"backbone.{name}" in pretrained for name in model.backbone.state_dict())
    # Continuing a run that began at random must not freeze or slow its half-trained backbone.
    general = source is None or source.header.training.get("pretrained_backbone") is True
    return Plan(model, header, recipe, pretrained, whole and general)


def settle(
    preset: str, changes: Mapping[str, Any], config: ModelConfig | None = None
) -> tuple[ModelConfig, Recipe]:
    """The preset's settings, or else `config`'s, after `changes`."""
    config = config or named_config(preset)
    request = all_settings(config, recipe_for(preset, config)).changed(changes)
    config = ModelConfig(**request.model_dump(exclude={"recipe"}))
    if request.recipe.augmentation == "crops" and not config.any_size:
        raise InputError("Anchors depend on the size of the image, so they cannot learn on crops.")
    _refuse_idle(changes, config)
    return config, request.recipe


def _refuse_idle(changes: Mapping[str, Any], config: ModelConfig) -> None:
    """A change to a module that is off would make two identical runs look like an ablation."""
    neck, encoder = config.neck.model_dump(), config.encoder.model_dump()
    has_repvgg = encoder.get("fusion") != "edf-fam" and len(config.neck.strides) > 1
    in_use = {
        "neck.blocks": neck.get("merge") == "fcaf",
        "neck.groups": neck.get("merge") == "fcaf",
        "encoder.boundary_ratio": encoder.get("bbs"),
        "encoder.repvgg_blocks": has_repvgg,
        "encoder.repvgg_groups": has_repvgg,
        "recipe.dense_supervision": config.any_size,
        "recipe.tap_factor": encoder.get("fusion") == "edf-fam",
        "recipe.salience_loss": encoder["kind"] == "sparse",
    }
    for key in changes:
        if not in_use.get(key, True):
            raise InputError(f"{key} would change nothing, because this model lacks its module.")
