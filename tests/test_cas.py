import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from dronedet_core.models.build import build_model
from dronedet_core.models.cas import TokenGeometry
from dronedet_core.models.outputs import Filtering
from dronedet_core.models.presets import PRESETS
from dronedet_core.models.pyramid import Grid
from dronedet_core.training.salience_loss import (
    filtering_losses,
    printed_focal,
    salience_targets,
    soft_focal,
)
from dronedet_core.training.targets import Targets
from dronedet_core.training.token_assignment import assign_tokens

BOX = [10.0, 18, 42, 34]  # its edges and its centre, (26, 26), all lie on stride-4 token centres


def grid_of(strides=(4,), side=64):
    maps = [torch.empty(1, 1, side // stride, side // stride) for stride in strides]
    return Grid.of(maps, strides, torch.empty(1, 3, side, side))


def targets_of(*boxes):
    return Targets.of([torch.tensor(boxes).view(-1, 4)], [torch.zeros(len(boxes)).long()])


def filtering_of(grid, shift):
    """With `shift` None there is no CAS."""
    zeros = torch.zeros(1, len(grid.cells), 2)
    geometry = shift and TokenGeometry(zeros, zeros, zeros + torch.tensor(shift))
    return Filtering(zeros[..., 0], geometry, None, [])


def theta_maps(boxes, shift=(0.0, 0.0), grid=None):
    grid, targets = grid or grid_of(), targets_of(*boxes)
    theta = salience_targets(assign_tokens(targets, grid), targets, filtering_of(grid, shift))
    return [level[0, 0] for level in grid.to_maps(theta[..., None])]


def test_cas_scores_one_at_the_centre_and_a_half_along_the_whole_edge():
    (theta,) = theta_maps([BOX])
    box = theta[4:9, 2:11]
    assert theta[6, 6] == 1
    assert torch.cat([box[0], box[-1], box[:, 0], box[:, -1]]).unique().tolist() == [0.5]
    assert theta.count_nonzero() == box.numel()


def test_the_baseline_scores_corners_below_edges():
    (theta,) = theta_maps([BOX], shift=None)
    assert [theta[6, 6], theta[4, 6], theta[4, 2]] == pytest.approx([1, 0.5, 1 - 0.5**0.5])


def test_the_peak_follows_the_focus_and_no_token_inside_falls_below_a_quarter():
    (theta,) = theta_maps([BOX], shift=(0.25, -0.25))
    assert theta[5, 8] == 1
    assert theta[4:9, 2:11].min() == 0.25


corner, side = st.floats(0, 62), st.floats(0.5, 40)


@given(st.lists(st.tuples(corner, corner, side, side), min_size=1, max_size=6))
def test_every_box_has_a_positive_and_the_smallest_owns_a_shared_token(rows):
    boxes = [[x, y, min(64, x + width), min(64, y + height)] for x, y, width, height in rows]
    grid, targets = grid_of(), targets_of(*boxes)
    tokens = assign_tokens(targets, grid)
    theta = salience_targets(tokens, targets, filtering_of(grid, (0.0, 0.0)))[0]
    areas = targets.boxes[0, :, 2:].prod(1)
    for number, box in enumerate(targets.boxes[0]):
        inside = ((grid.cells[:, :2] - box[:2]).abs() <= box[2:] / 2).all(1).nonzero()[:, 0]
        places = tokens.place[tokens.box == number]
        assert places.tolist() == inside.tolist() or (len(inside), len(places)) == (0, 1)
        assert theta[places].min() >= (0.5 - 1e-4 if len(inside) else 1)
    for place in tokens.place.unique():
        here = tokens.place == place
        assert areas[tokens.box[here & tokens.owned]].tolist() == [areas[tokens.box[here]].min()]


def test_a_box_between_tokens_is_rescued_by_cas_alone():
    between = [[3.0, 7, 5.5, 9.5]]
    assert theta_maps(between)[0].nonzero().tolist() == [[2, 1]]
    assert not theta_maps(between, shift=None)[0].any()


@pytest.mark.parametrize(("side", "levels"), [(60, [0]), (120, [0, 1]), (400, [2, 3])])
def test_each_level_of_the_baseline_takes_its_range_of_sizes(side, levels):
    maps = theta_maps([[40.0, 40, 40 + side, 40 + side]], None, grid_of((8, 16, 32, 64), 512))
    assert [level for level, theta in enumerate(maps) if theta.any()] == levels


def test_the_right_geometry_has_no_loss_and_the_focus_is_drawn_to_the_surest_part():
    grid, targets = grid_of(), targets_of(BOX)
    offset = (torch.tensor([26.0, 26]) - grid.cells[None, :, :2]) / 4
    log_size = torch.tensor([8.0, 4]).log().expand_as(offset)
    logits = torch.where(grid.cells[None, :, :1] == 42, 9.0, -30.0)  # sure only at the right edge

    def losses(shift):
        geometry = TokenGeometry(offset, log_size, torch.tensor(shift).expand_as(offset))
        filtering = Filtering(logits[..., 0], geometry, None, [])
        return filtering_losses(filtering, logits, targets, grid, soft_focal)

    assert_close(losses([0.25, 0])["geometry"], torch.tensor(0.0))
    assert_close(losses([0.25, 0])["focus"], torch.tensor(0.0))
    assert losses([-0.25, 0])["focus"] == pytest.approx(0.25)


def test_the_salience_loss_sends_no_gradient_to_the_geometry_head():
    model = build_model(PRESETS["gm-detr-nano"], 1)
    outputs = model(torch.rand(1, 3, 64, 64))
    encoded, logits = outputs.encoded, outputs.selection.token_logits
    terms = filtering_losses(encoded.filtering, logits, targets_of(BOX), encoded.grid, soft_focal)
    terms["salience"].backward(retain_graph=True)
    head = model.encoder.filter.geometry.mlp.layers[-1]
    assert head.weight.grad is None
    assert model.encoder.filter.scorer.judge.layers[-1].weight.grad.any()
    terms["focus"].backward()
    assert head.weight.grad.any(1).tolist() == [False] * 4 + [True] * 2
    assert model.queries.classify.weight.grad is None


def test_the_best_score_rises_with_theta_but_the_printed_loss_binarises_it():
    scores = torch.linspace(0.001, 0.999, 999)
    theta = torch.tensor([0.1, 0.3, 0.49, 0.51, 0.7, 0.9])
    logits, theta = torch.broadcast_tensors(scores.logit(), theta[:, None])
    graded = scores[soft_focal(logits, theta).argmin(1)]
    assert (graded.diff() > 0).all()
    assert graded[3] - graded[2] < 0.02
    binary = scores[printed_focal(logits, theta).argmin(1)]
    assert binary.tolist() == pytest.approx([0.001] * 3 + [0.999] * 3)
