"""Muon, against PyTorch's own."""

import pytest
import torch
from torch import nn

from dronedet_core.models.build import build_model
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.muon import MOMENTUM, Muon, orthogonal, suits_muon


@pytest.mark.parametrize("shape", [(24, 40), (40, 24), (24, 8, 3, 3), (32, 16, 1, 1)])
def test_its_steps_are_pytorchs(shape):
    torch.manual_seed(0)
    layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    ours = [nn.Parameter(torch.randn(shape).to(memory_format=layout) / 10) for _ in range(2)]
    theirs = [nn.Parameter(each.detach().flatten(1).clone()) for each in ours]
    before = [each.detach().clone() for each in theirs]
    settings = {"lr": 0.02, "weight_decay": 0.5}
    muon = Muon([{"params": ours} | settings], torch.float32)
    oracle = torch.optim.Muon(theirs, momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw", **settings)
    for _ in range(3):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.flatten(1).clone()
        muon.step()
        oracle.step()
    for mine, other, start in zip(ours, theirs, before, strict=True):
        assert (mine.flatten(1) - other).norm() < 0.03 * (other - start).norm()  # theirs is in bf16


def test_weak_directions_are_lifted_and_nothing_stays_nothing():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(16, 32), full_matrices=False)
    skewed = left * torch.logspace(0, -2, 16) @ right
    lifted, nothing = orthogonal(torch.stack([skewed, torch.zeros_like(skewed)]))
    assert (torch.linalg.svdvals(lifted) - 1).abs().max() < 0.35
    assert not nothing.any()


@pytest.mark.parametrize("preset", [name for name in PRESETS if PRESETS[name].any_size])
def test_it_takes_most_weights_but_no_classifier(preset):
    parameters = dict(build_model(PRESETS[preset], classes=20).named_parameters())
    taken = [name for name, each in parameters.items() if suits_muon(name, each)]
    total = sum(each.numel() for each in parameters.values())
    assert sum(parameters[name].numel() for name in taken) > 0.75 * total
    assert not [name for name in taken if len(parameters[name]) == 20]
