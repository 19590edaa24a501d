"""Outside training, BatchNorm and RepVGG's branches fold into one convolution."""

import pytest
import torch
from torch import nn

from dronedet_core.models.layers import ConvNorm
from dronedet_core.models.repvgg import RepVGGBlock


def used(module):
    """With the statistics and scales that training leaves, and not a new norm's 0 and 1."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                values.data.uniform_(0.2, 2)
    return module.eval()


def plainly(layer, features):
    return layer.activation(layer.norm(layer.conv(features)))


@pytest.mark.parametrize("options", [{}, {"stride": 2, "groups": 4}, {"dilation": 3}])
def test_a_folded_layer_gives_the_same_values_and_gradients(options):
    torch.manual_seed(0)
    layer, features = (
        used(ConvNorm(8, 12, 3, activation=nn.SiLU, **options)),
        torch.randn(2, 8, 9, 7),
    )
    folded, plain = layer(features), plainly(layer, features)
    torch.testing.assert_close(folded, plain)
    gradients = [torch.autograd.grad(each.mean(), layer.parameters()) for each in (folded, plain)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_folded_block_follows_its_weights_as_they_change(groups):
    torch.manual_seed(0)
    block, features = RepVGGBlock(8, groups), torch.randn(2, 8, 9, 7)
    for _ in range(2):
        used(block)
        branches = plainly(block.wide, features) + plainly(block.point, features)
        torch.testing.assert_close(block(features), nn.functional.silu(branches))


def test_training_still_uses_and_records_the_batchs_statistics():
    layer = ConvNorm(4, 4)
    assert layer(torch.randn(8, 4, 5, 5) + 3).mean().abs() < 1e-5
    assert layer.norm.running_mean.any()
