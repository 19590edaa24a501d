import pytest
import torch
from torch.testing import assert_close

from dronedet_core.models.build import build_model
from dronedet_core.models.fcaf import FCAF, FusionBlock, PooledGate
from dronedet_core.models.layers import zeroed
from dronedet_core.models.presets import named_config


@pytest.mark.parametrize("row", ["table5-fcaf", "table5-fpn"])
@pytest.mark.parametrize("size", [(64, 96), (75, 53)])
def test_the_neck_gives_one_map_the_size_of_the_finest(row, size):
    model = build_model(named_config(f"gm-detr-nano:{row}"), 1)
    maps = model.backbone(torch.rand(2, 3, *size))
    (merged,) = model.neck(maps)
    assert merged.shape == (2, 48, *maps[0].shape[2:])


def test_a_zeroed_gate_halves_the_features():
    features = torch.randn(2, 16, 5, 7)
    assert_close(zeroed(PooledGate(16))(features), features / 2)


def test_the_dilated_chain_spans_13_cells():
    torch.manual_seed(0)
    features = torch.zeros(1, 8, 21, 21, requires_grad=True)
    FusionBlock(8, groups=4).eval().dilated(features)[0, :, 10, 10].sum().backward()
    reached = features.grad[0].any(0)
    assert reached[4:17, 4:17].all()
    assert reached.sum() == 13 * 13


def test_a_merge_adds_the_blocks_input_to_their_output():
    merge, (fine, upsampled) = FCAF(16, blocks=2, groups=4).eval(), torch.randn(2, 1, 16, 5, 7)
    zeroed(merge.blocks), zeroed(merge.gate)
    assert_close(merge(fine, upsampled), merge.reduce(torch.cat([fine, upsampled], 1)) / 2)
