"""Tiny training runs, and single steps whose gradients can be compared."""

import os
import signal
from contextlib import contextmanager
from math import inf
from pathlib import Path

import torch
from torch import nn

from dronedet_core.training import run
from dronedet_core.training.batches import Batches
from dronedet_core.training.loop import train
from dronedet_core.training.plan import make_plan
from dronedet_core.training.team import ALONE

QUICK = {"recipe.size": 64, "recipe.batch_size": 4}
# Paper-size models, made quick. They keep their recipes, with denoising.
NARROW = {"width": 32, "backbone.width": 8, "backbone.blocks": [1, 1, 1, 1], "decoder.layers": 2}
NARROW |= {"decoder.hidden": 32, "encoder.hidden": 32, "queries.count": 30}
NARROW_GM = NARROW | {"neck.blocks": 1, "encoder.layer_shares": [1, 0.6], "recipe.size": 128}


def quick_run(data, out, model="rt-detr-nano", **options):
    return train(data, out, model, **{"steps": 3, "changes": QUICK, "device": "cpu"} | options)


def killed_run(data, out, model, options, file, writes):
    """Save after every step, and die when `file` is about to be replaced for the nth time."""
    run.SAVE_GAP, run.SAVING_SHARE = (0, 0), inf
    replace, seen = Path.replace, []

    def deadly(scratch, path):
        seen.append(path.name)
        if seen.count(file) == writes:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(scratch, path)

    Path.replace = deadly
    quick_run(data, out, model, **options)


def signalling(step, at, number):
    """`Trainer.step`, with a signal arriving in the middle of step `at`."""

    def signalled(self, *arguments):
        if self.steps + 1 == at:
            signal.raise_signal(number)
        return step(self, *arguments)

    return signalled


@contextmanager
def one_thread():
    """The number of threads changes rounding, and with it which side of a ReLU a value is on."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@one_thread()
def one_step(dataset, model, changes, accumulate=1, team=ALONE):
    """The losses, gradients and memory of a step with BatchNorm frozen."""
    exact = {"recipe.bf16": False, "recipe.gradient_clip": 1e9}
    plan = make_plan(dataset, model, QUICK | exact | changes, None, seed=0)
    for parameter in plan.model.parameters():  # layers that start at zero would hide gradients
        parameter.data += 0.02 * torch.randn_like(parameter)
    trainer = plan.trainer(team.device, 0, accumulate, team)
    # Fresh statistics would make all tokens score alike, and rounding would then pick the queries.
    norms = [module for module in plan.model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    with torch.no_grad():
        plan.model(torch.rand(4, 3, 128, 128))
    team.copy_leader(plan.model.state_dict().values())
    for norm in norms:
        norm.eval()
    batch = Batches(dataset, plan.recipe, plan.header.preprocessing, 0, team)[0]
    loss = trainer.step(*batch, 0.5)["loss"]
    named = trainer.objective.named_parameters()
    found = {name: p.grad.contiguous() for name, p in named if p.grad is not None}
    if memory := plan.model.decoder.memory:
        found["bank"] = memory.bank
    return found | {"loss": torch.tensor(loss)}


def assert_same_step(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name] - tensor).norm() <= 1e-4 * tensor.norm() + 1e-5, name
