"""The lessons on ESDNet, EDF-FAM and FCAF show what the modules really do."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dronedet_core.data.dataset import Frame, Objects
from dronedet_core.data.images import read_image
from dronedet_core.inference.detector import Detector
from dronedet_core.models.fcaf import FusionBlock
from dronedet_core.widgets.edf_fam import fusions, tap_moves, tap_places
from dronedet_core.widgets.fcaf import influence, redilated
from dronedet_core.widgets.feature_probe import Probe


def probe_of(width, height, x, y, scale=1.0):
    """On a dark frame with one bright square at (x, y)."""
    pixels = np.zeros((height, width), np.uint8)
    pixels[y - 3 : y + 3, x - 3 : x + 3] = 255
    objects = Objects.of([(x - 3, y - 3, x + 3, y + 3)], [0])
    detector = Detector.load("drone-detr-nano-sky", "cpu")
    detector.header = detector.header.changed({"preprocessing.scale": scale})
    return Probe(detector, Frame(1, "", width, height, partial(read_image, pixels), objects), True)


@pytest.mark.parametrize(
    "scene", [(150, 100, 90, 40), (150, 100, 90, 40, 0.71), (2500, 700, 2300, 90)]
)
def test_the_probed_cell_holds_the_object_when_a_frame_is_scaled_or_tiled(scene):
    probe = probe_of(*scene)
    brightest = F.max_pool2d(probe.images, 4)[0, 0]
    assert brightest[probe.cell(brightest)] > 0.9
    left, top, right, bottom = probe.box.astype(int)
    assert (probe.pixels[top:bottom, left:right] == 255).all()


def test_the_drawn_taps_give_the_deformable_convolutions_output():
    probe = probe_of(96, 64, 50, 30)
    name = fusions(probe.detector)["P2 top-down"] + ".spatial.1"
    conv = probe.detector.model.get_submodule(name)
    torch.manual_seed(0)
    torch.nn.init.normal_(conv.offset_and_mask.weight, std=0.02)
    (features,), output = probe[name]
    offsets, masks = tap_moves(probe, name)
    places, outside = tap_places(offsets)
    grid = (
        2 * torch.tensor(places + 0.5).float().flatten(0, 1) / torch.tensor(features.shape[:1:-1])
        - 1
    )
    read = F.grid_sample(features, grid[None], align_corners=False)[0]  # (C, cells, 9)
    summed = torch.einsum("ock,cnk,nk->on", conv.weight.flatten(2), read, masks.flatten(0, 1))
    torch.testing.assert_close(summed, output[0].flatten(1), atol=1e-2, rtol=1e-3)
    assert 0 < outside.mean() < 0.5
    assert ((read == 0).all(0).numpy() == outside.reshape(-1, 9)).all()


def test_each_fusion_is_named_for_its_level():
    probe = probe_of(96, 64, 50, 30)
    for label, name in fusions(probe.detector).items():
        assert probe.stride(probe[name].output) == 2 ** int(label[1])


def test_other_dilations_change_the_field_of_a_copy_only():
    torch.manual_seed(0)
    block, noise = FusionBlock(8, 1).eval(), torch.randn(1, 8, 21, 21)
    assert influence(redilated(block, (2, 2, 2)).dilated, noise, (10, 10)).count_nonzero() == 7**2
    assert influence(block.dilated, noise, (10, 10)).count_nonzero() == 13**2
