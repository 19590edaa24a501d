import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

from dronedet_core.models.deformable_attention import DeformableCrossAttention
from dronedet_core.models.deformable_conv import BAND_VALUES, DeformableConv, deform_conv
from dronedet_core.models.pyramid import Grid, to_tokens


def assert_same_values_and_gradients(ours, theirs, inputs):
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(out, inputs, direction) for out in (ours, theirs)]
    assert_close(*gradients, atol=5e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(2, 6, 9, 13), (1, 4, 1, 1), (3, 8, 2, 7)])
@pytest.mark.parametrize("reach", [0, 0.7, 6, 1000])
def test_deformable_convolution_agrees_with_torchvision(shape, reach):
    torch.manual_seed(0)
    batch, channels, height, width = shape
    features, weight = torch.randn(shape), torch.randn(5, channels, 3, 3)
    offset = torch.randn(batch, 18, height, width) * reach
    mask = torch.rand(batch, 9, height, width)
    inputs = [tensor.requires_grad_() for tensor in (features, offset, mask, weight)]
    theirs = deform_conv2d(features, offset, weight, padding=1, mask=mask)
    assert_same_values_and_gradients(deform_conv(*inputs), theirs, inputs)


@torch.no_grad()
def test_deformable_convolution_in_bands_agrees_with_torchvision():
    torch.manual_seed(0)
    features, weight = torch.randn(2, 64, 37, 50), torch.randn(5, 64, 3, 3) / 24
    assert 9 * features.numel() > 2 * BAND_VALUES
    offset, mask = torch.randn(2, 18, 37, 50) * 4, torch.rand(2, 9, 37, 50)
    theirs = deform_conv2d(features, offset, weight, padding=1, mask=mask)
    assert_close(deform_conv(features, offset, mask, weight), theirs, atol=1e-4, rtol=1e-4)


def test_a_new_deformable_convolution_is_half_an_ordinary_one():
    layer, features = DeformableConv(8, 4), torch.randn(2, 8, 7, 9)
    assert_close(layer(features), F.conv2d(features, layer.weight, padding=1) / 2)


def test_deformable_attention_agrees_with_projecting_first_and_grid_sample():
    torch.manual_seed(0)
    attention = DeformableCrossAttention(16, heads=4, levels=2, points=3)
    for parameter in attention.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    maps = [torch.randn(2, 16, 6, 10), torch.randn(2, 16, 3, 5)]
    grid = Grid.of(maps, [8, 16], torch.empty(2, 3, 48, 80))
    tokens, query = to_tokens(maps).requires_grad_(), torch.randn(2, 7, 16, requires_grad=True)
    boxes = torch.rand(2, 7, 4) * 60
    ours, _ = attention(query, boxes, tokens, grid)

    _, (points, weights) = attention(query, boxes, tokens, grid)
    assert (points < 0).any(), "some points must fall outside the image"
    places = (points / torch.tensor([80, 48]) * 2 - 1).transpose(1, 2).flatten(0, 1)
    total = 0
    for level, values in enumerate(grid.to_maps(attention.value(tokens))):
        per_head = values.unflatten(1, (4, 4)).flatten(0, 1)
        sampled = F.grid_sample(per_head, places[:, :, level], align_corners=False)
        total += torch.einsum(
            "bmdqp,bqmp->bqmd", sampled.unflatten(0, (2, 4)), weights[:, :, :, level]
        )
    theirs = attention.output(total.flatten(2))
    assert_same_values_and_gradients(ours, theirs, [tokens, query, *attention.parameters()])


def test_heads_first_look_along_eight_rays_out_to_the_edge_of_the_box():
    sampler = DeformableCrossAttention(16, heads=8, levels=1, points=4).sampler
    points, weights = sampler(torch.randn(1, 1, 16), torch.zeros(1, 1, 2), torch.ones(1, 1, 1, 2))
    rays = {tuple(ray) for ray in points[0, 0, :, 0, 0].round().tolist()}
    assert rays == {(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)} - {(0, 0)}
    assert_close(points[..., 3, :], 4 * points[..., 0, :])
    assert_close(weights, torch.full_like(weights, 1 / 4))
