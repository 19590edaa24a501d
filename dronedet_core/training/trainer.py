"""One optimisation step, the same for every model and recipe."""

import copy
import math

import torch
from torch import Tensor, nn

from dronedet_core.inference.devices import has_native_bf16
from dronedet_core.models.backbone import Backbone
from dronedet_core.models.detr import DETR
from dronedet_core.models.memory import MemoryUpdater
from dronedet_core.training.objective import DivergedError, Objective
from dronedet_core.training.recipes import Recipe
from dronedet_core.training.targets import Targets


class MovingAverage:
    """A smoothed copy of a model, norm statistics included. It is what is scored and saved."""

    def __init__(self, model: DETR, decay: float, ramp: int) -> None:
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        self.decay, self.ramp = decay, ramp
        self._live, self._averaged = _float_state(model), _float_state(self.model)
        self._banks = list(zip(_banks(self.model), _banks(model), strict=True))

    def update(self, steps: int) -> None:
        decay = self.decay * (1 - math.exp(-steps / self.ramp))  # so that it forgets its start
        torch._foreach_lerp_(self._averaged, self._live, 1 - decay)
        for copy_of_bank, bank in self._banks:  # a queue of tokens, whose average is none of them
            copy_of_bank.copy_(bank)


def _banks(model: nn.Module) -> list[Tensor]:
    return [module.bank for module in model.modules() if isinstance(module, MemoryUpdater)]


def _float_state(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]


def _freeze_early_layers(backbone: Backbone) -> None:
    norms = [module.eval() for module in backbone.modules() if isinstance(module, nn.BatchNorm2d)]
    for module in [backbone.stem, backbone.stages[0], *norms]:
        module.requires_grad_(False)


class Trainer:
    def __init__(self, objective: Objective, recipe: Recipe, pretrained_backbone: bool) -> None:
        self.objective = objective.train()
        self.recipe = recipe
        self.device = next(objective.parameters()).device
        self.bf16 = recipe.bf16 and has_native_bf16(self.device)
        self.average = MovingAverage(objective.model, recipe.ema_decay, recipe.ema_ramp)
        self.steps = 0
        if pretrained_backbone and recipe.freeze_pretrained:
            _freeze_early_layers(objective.model.backbone)

        self.parameters = []
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in objective.named_parameters():
            slow = pretrained_backbone and name.startswith("model.backbone.")
            rate = recipe.rate * (recipe.pretrained_backbone_factor if slow else 1)
            rate *= recipe.offset_factor if ".sampler.offsets." in name else 1
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0  # not norms and biases
            groups.setdefault((rate, decay), []).append(parameter)
            self.parameters.append(parameter)
        self.optimiser = torch.optim.AdamW(
            [
                {"params": parameters, "full_rate": rate, "weight_decay": decay}
                for (rate, decay), parameters in groups.items()
            ],
            fused=True,
        )

    def step(self, images: Tensor, targets: Targets, progress: float) -> dict[str, float]:
        """Learn from one batch, `progress` (0 to 1) into the run. Returns the rate and losses."""
        factor = self.recipe.rate_factor(self.steps, progress)
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * factor

        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            terms, outputs = self.objective(images.to(self.device), targets.to(self.device))
        losses = torch.stack(list(terms.values()))
        self.optimiser.zero_grad()
        losses.sum().backward()
        norm = nn.utils.clip_grad_norm_(self.parameters, self.recipe.gradient_clip, foreach=True)
        if not norm.isfinite():
            raise DivergedError
        self.optimiser.step()
        self.objective.model.after_step(outputs)
        self.steps += 1
        self.average.update(self.steps)

        values = losses.tolist()
        report = {"rate": self.recipe.rate * factor, "loss": sum(values)}
        return report | dict(zip(terms, values, strict=True))
