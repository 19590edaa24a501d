import pytest
import torch
from torch.testing import assert_close

from dronedet_core.models.aifi import AIFI
from dronedet_core.models.build import build_model
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.esdnet import MPD1, MPD2, FasterNetBlock, PartialConv, esdnet
from dronedet_core.models.presets import PRESETS


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_esdnet_has_the_stated_shapes_and_size():
    backbone = esdnet(32, 3)
    shapes = [tuple(level.shape[1:]) for level in backbone(torch.rand(2, 3, 64, 96))]
    assert shapes == [(128, 16, 24), (128, 8, 12), (256, 4, 6), (256, 2, 3)]
    assert parameters(backbone) == 2_250_016


@pytest.mark.parametrize(("size", "halved"), [((8, 12), (4, 6)), ((7, 9), (4, 5))])
def test_mpd_1_doubles_the_width_and_mpd_2_keeps_it(size, halved):
    features = torch.rand(2, 16, *size)
    assert MPD1(16)(features).shape == (2, 32, *halved)
    assert MPD2(16)(features).shape == (2, 16, *halved)


def test_the_partial_convolution_leaves_three_quarters_untouched():
    features = torch.rand(1, 16, 5, 5)
    changed = (PartialConv(16)(features) != features).flatten(2).any(2)[0]
    assert changed.tolist() == [True] * 4 + [False] * 12


def test_a_fasternet_block_with_its_last_convolution_zeroed_is_the_identity():
    block, features = FasterNetBlock(16), torch.rand(2, 16, 5, 5)
    assert not torch.equal(block(features), features)
    torch.nn.init.zeros_(block.reduce.weight)
    assert torch.equal(block(features), features)


def test_the_two_gates_of_edf_fam_sum_to_one():
    fusion = EDFFAM(16)
    fusion.merge = torch.nn.Identity()
    own, neighbour = torch.rand(2, 2, 16, 6, 7) + 1
    gated_own, gated_neighbour = fusion(own, neighbour).chunk(2, 1)
    assert_close(gated_own / own + gated_neighbour / neighbour, torch.ones_like(own))
    assert (gated_own / own).std((2, 3)).min() > 0, "the gate differs from place to place"


def test_edf_fam_has_the_stated_size_and_trains_on_one_image():
    fusion = EDFFAM(256).train()
    assert parameters(fusion) == pytest.approx(1.894e6, abs=1000)
    assert fusion.channel.restore.in_features == 756
    fusion(*torch.rand(2, 1, 256, 3, 3)).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in fusion.parameters())


@pytest.mark.parametrize("name", ["drone-detr", "drone-detr-nano"])
def test_four_levels_reach_the_decoder_and_its_gradient_reaches_p2(name):
    torch.manual_seed(0)
    model = build_model(PRESETS[name], 1)
    assert sum(isinstance(module, EDFFAM) for module in model.modules()) == 6
    for layer in model.decoder.layers:
        torch.nn.init.normal_(layer.classify.weight)
    outputs = model(torch.rand(2, 3, 64, 64))
    assert [level.stride for level in outputs.encoded.grid.levels] == [4, 8, 16, 32]
    assert outputs.layers[0].samples.weights.shape[3] == 4
    outputs.final.logits.square().sum().backward()
    assert model.neck.levels[0].conv.weight.grad.abs().sum() > 0
    assert model.encoder.output.levels[0].conv.weight.grad.abs().sum() > 0


def test_aifi_treats_each_window_as_an_image_of_its_own():
    torch.manual_seed(0)
    aifi, features = AIFI(16, 4, 32, window=4), torch.randn(2, 16, 7, 10)
    whole = aifi(features)
    aifi.window = None  # the last windows are cut short, and their padding must not be seen
    for top in (0, 4):
        for left in (0, 4, 8):
            window = (..., slice(top, top + 4), slice(left, left + 4))
            assert_close(whole[window], aifi(features[window]), atol=1e-5, rtol=1e-5)
