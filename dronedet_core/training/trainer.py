"""One optimisation step, the same for every model and recipe."""

import copy
import math
from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.inference.checkpoint import Weights
from dronedet_core.inference.devices import has_native_bf16
from dronedet_core.inference.preprocessing import BACKBONE_STRIDE
from dronedet_core.models.backbone import Backbone
from dronedet_core.models.detr import DETR
from dronedet_core.models.memory import MemoryUpdater
from dronedet_core.training.muon import Muon, suits_muon
from dronedet_core.training.objective import Objective, check_finite
from dronedet_core.training.recipes import Recipe
from dronedet_core.training.targets import Targets
from dronedet_core.training.team import Team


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

    @torch.no_grad()
    def check(self) -> None:
        """A step can ruin the weights, and only the next would show it: so look before saving."""
        ramp = torch.linspace(0, 1, 128, device=self._averaged[0].device)
        check_finite(*self._averaged, *self.model(ramp.expand(1, 3, 128, 128)).final)


def _banks(model: nn.Module) -> list[Tensor]:
    return [module.bank for module in model.modules() if isinstance(module, MemoryUpdater)]


def _float_state(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]


def _freeze_early_layers(backbone: Backbone) -> None:
    norms = [module.eval() for module in backbone.modules() if isinstance(module, nn.BatchNorm2d)]
    for module in [backbone.stem, backbone.stages[0], *norms]:
        module.requires_grad_(False)


class Trainer:
    """Works through each batch in `accumulate` parts on each process of the `team`."""

    def __init__(
        self,
        objective: Objective,
        recipe: Recipe,
        pretrained_backbone: bool,
        seed: int = 0,
        accumulate: int = 1,
        team: Team | None = None,
    ) -> None:
        self.objective = objective.train()
        self.recipe, self.seed, self.accumulate = recipe, seed, accumulate
        self.device = next(objective.parameters()).device
        self.team = team or Team(self.device)
        self.bf16 = recipe.bf16 and has_native_bf16(self.device)
        self.average = MovingAverage(objective.model, recipe.ema_decay, recipe.ema_ramp)
        self.steps = 0
        if pretrained_backbone and recipe.freeze_pretrained:
            _freeze_early_layers(objective.model.backbone)

        self.parameters = list(objective.parameters())
        self.optimisers = self._optimisers(pretrained_backbone)

    def _optimisers(self, pretrained_backbone: bool) -> list[torch.optim.Optimizer]:
        """AdamW for everything, or for what Muon does not take."""
        recipe, groups = self.recipe, defaultdict(list)
        for name, parameter in self.objective.named_parameters():
            muon = recipe.muon_factor > 0 and suits_muon(name, parameter)
            slow = pretrained_backbone and name.startswith("model.backbone.")
            rate = recipe.rate * (recipe.pretrained_backbone_factor if slow else 1)
            rate *= recipe.offset_factor if ".sampler.offsets." in name else 1
            rate *= recipe.tap_factor if ".offset_and_mask." in name else 1
            rate *= recipe.muon_factor if muon else 1
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0  # not norms and biases
            groups[muon, rate, decay].append(parameter)
        shares: dict[bool, list[dict]] = {False: [], True: []}
        for (muon, rate, decay), parameters in groups.items():
            shares[muon].append({"params": parameters, "full_rate": rate, "weight_decay": decay})
        adam = torch.optim.AdamW(shares[False], fused=True)
        precision = torch.bfloat16 if self.bf16 else torch.float32
        return [adam, Muon(shares[True], precision)] if shares[True] else [adam]

    def step(self, images: Tensor, targets: Targets, progress: float) -> dict[str, float]:
        """Learn from one batch, `progress` (0 to 1) into the run. Returns the rate and losses."""
        factor = self.recipe.rate_factor(self.steps, progress)
        for optimiser in self.optimisers:
            optimiser.zero_grad()
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * factor

        images, batch = self._aligned(images.to(self.device), targets.to(self.device))
        with self.team.together():
            names, losses, memorable = self._backward(images, batch)
        self.team.add_gradients(self.parameters)
        losses = self.team.gather(losses).sum(0)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.recipe.gradient_clip, foreach=True)
        check_finite(losses, norm)
        for optimiser in self.optimisers:
            optimiser.step()
        self.objective.model.after_step(self.team.gather(memorable))
        self.steps += 1
        self.average.update(self.steps)

        values = losses.tolist()
        report = {"rate": self.recipe.rate * factor, "loss": sum(values)}
        return report | dict(zip(names, values, strict=False))  # no images, no names

    def _aligned(self, images: Tensor, targets: Targets) -> tuple[Tensor, Targets]:
        """This process's images at the whole batch's size, and the whole batch's targets."""
        batch = Targets.from_rows(self.team.gather(targets.as_rows()))
        height, width = np.max(self.team.poll(*images.shape[2:]), axis=0).astype(int).tolist()
        coarsest = max(BACKBONE_STRIDE, *self.objective.model.strides)
        if max(height, width) <= coarsest:  # BatchNorm needs two cells, even of a lone image
            width = coarsest + BACKBONE_STRIDE
        margins = (0, width - images.shape[3], 0, height - images.shape[2])
        if any(margins) and len(images):
            images = F.pad(images, margins, "replicate")
        return images, batch

    def _backward(self, images: Tensor, batch: Targets) -> tuple[list[str], Tensor, Tensor]:
        """Add up the parts' gradients. Returns the losses' names, their values and new memories."""
        if not len(images):
            return [], images.new_zeros(0, 0), images.new_zeros(0, 0)
        seed = int(np.random.default_rng([self.seed, 2, self.steps]).integers(2**63))
        start, losses, memorable = self.team.share(len(batch.labels)).start, [], []
        for part in images.tensor_split(min(self.accumulate, len(images))):
            random = torch.Generator(self.device).manual_seed(seed)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                terms, outputs = self.objective(
                    part, batch, slice(start, start + len(part)), random
                )
            values = torch.stack(list(terms.values()))
            values.sum().backward()
            losses.append(values.detach())
            memorable.append(self.objective.model.memorable(outputs))
            start += len(part)
        return list(terms), torch.stack(losses), torch.cat(memorable)

    def state(self) -> Weights:
        """With the number of steps, all that the next step depends on."""
        state = self.models().state_dict()
        for name, parameter in self.objective.named_parameters():
            for optimiser in self.optimisers:
                moments = optimiser.state.get(parameter, {})
                state |= {f"{kind}:{name}": tensor for kind, tensor in moments.items()}
        return state

    def restore(self, state: Weights, steps: int) -> None:
        self.steps = steps
        self.models().load_state_dict({key: state[key] for key in state if ":" not in key})
        parameters = dict(self.objective.named_parameters())
        for key in [key for key in state if ":" in key]:
            kind, name = key.split(":")
            optimiser = self.optimisers[-1 if kind == "momentum" else 0]
            like = state[key] if kind == "step" else parameters[name]  # with the same layout
            restored = torch.empty_like(like, device=self.device).copy_(state[key])
            optimiser.state[parameters[name]][kind] = restored

    def models(self) -> nn.Module:
        return nn.ModuleDict({"live": self.objective, "average": self.average.model})
