import itertools
import math

import pytest
import torch
from torch.testing import assert_close
from transformers import RTDetrConfig
from transformers.loss.loss_rt_detr import RTDetrHungarianMatcher, RTDetrLoss

from dronedet_core.boxes import to_xyxy
from dronedet_core.models.build import build_model
from dronedet_core.models.outputs import Predictions
from dronedet_core.models.presets import PRESETS
from dronedet_core.models.pyramid import Grid
from dronedet_core.training.denoising import Denoiser
from dronedet_core.training.dense_loss import dense_loss, gaussians
from dronedet_core.training.matcher import match, matching_costs
from dronedet_core.training.objective import Objective
from dronedet_core.training.recipes import recipe_for
from dronedet_core.training.set_loss import matchability, set_loss, varifocal
from dronedet_core.training.targets import Targets

SCALE = torch.tensor([200.0, 100, 200, 100])


def problem(counts, queries=12, seed=0):
    torch.manual_seed(seed)

    def boxes(*shape):
        return (torch.rand(*shape, 4) * 0.4 + torch.tensor([0.3, 0.3, 0.1, 0.1])) * SCALE

    predictions = Predictions(torch.randn(len(counts), queries, 3), boxes(len(counts), queries))
    truths = [to_xyxy(boxes(count)) for count in counts]
    return predictions, Targets.of(truths, [torch.randint(3, (count,)) for count in counts])


@pytest.mark.parametrize("seed", range(3))
def test_matches_and_losses_agree_with_transformers(seed):
    predictions, targets = problem([4, 0, 7], seed=seed)
    outputs = {"logits": predictions.logits, "pred_boxes": predictions.boxes / SCALE}
    truths = [
        {"class_labels": labels[present], "boxes": boxes[present] / SCALE}
        for boxes, labels, present in zip(*targets, strict=True)
    ]
    config = RTDetrConfig(num_labels=3)
    pairs = match(predictions, targets, SCALE)
    for image, (query, target) in enumerate(RTDetrHungarianMatcher(config)(outputs, truths)):
        assert pairs.query[pairs.image == image].tolist() == query.tolist()
        assert pairs.target[pairs.image == image].tolist() == target.tolist()

    theirs = RTDetrLoss(config)(outputs, truths)  # already weighted
    classes, boxes = set_loss(predictions, targets, pairs, SCALE, varifocal)
    assert_close(classes, theirs["loss_vfl"])
    assert_close(boxes, theirs["loss_bbox"] + theirs["loss_giou"])


def test_with_more_boxes_than_queries_the_cheapest_assignment_is_still_found():
    predictions, targets = problem([5], queries=3)
    costs = matching_costs(predictions, targets, SCALE)[0]
    pairs = match(predictions, targets, SCALE)
    best = min(costs[range(3), choice].sum() for choice in itertools.permutations(range(5), 3))
    assert_close(costs[pairs.query, pairs.target].sum(), best)


def test_only_matchability_learns_from_a_match_that_does_not_overlap():
    logit = torch.zeros(1, requires_grad=True)
    arguments = (logit, torch.zeros(1), torch.ones(1, dtype=torch.bool))
    assert torch.autograd.grad(varifocal(*arguments), logit)[0] == 0
    assert torch.autograd.grad(matchability(*arguments), logit)[0] == 0.5
    best = torch.tensor([0.64**1.5]).logit().requires_grad_()
    loss = matchability(best, torch.tensor([0.64]), arguments[2])
    assert torch.autograd.grad(loss, best)[0].abs() < 1e-6


def test_denoising_makes_a_near_and_a_far_copy_of_each_box_in_each_group():
    torch.manual_seed(0)
    box = torch.tensor([[400.0, 400, 440, 420]])
    labels = [torch.zeros(count, dtype=torch.long) for count in (3, 1)]
    targets = Targets.of([box.repeat(3, 1), box], labels)
    denoiser = Denoiser(classes=50, width=8, budget=100)
    extra, pairs = denoiser(targets, (1000, 1000)), denoiser.pairs(targets)
    assert extra.groups.bincount().tolist() == [6] * 33
    assert pairs.image.bincount().tolist() == [99, 33]

    shift = (to_xyxy(extra.queries.boxes) - box).abs() / torch.tensor([20, 10, 20, 10])
    assert 0.9 < shift[pairs.image, pairs.query].max() <= 1
    uncrossed = (extra.queries.boxes[pairs.image, pairs.query + 3, 2:] > 0.01).all(1)
    far = shift[pairs.image, pairs.query + 3][uncrossed]
    assert 1 <= far.min() < far.max() <= 2
    relabelled = (extra.queries.content[0] != denoiser.label_embedding.weight[0]).any(1)
    assert relabelled.float().mean().item() == pytest.approx(0.25, abs=0.08)


def grid_of(side):
    maps = [torch.empty(1, 1, side // stride, side // stride) for stride in (4, 8, 16, 32)]
    return Grid.of(maps, [4, 8, 16, 32], torch.empty(1, 3, side, side))


@pytest.mark.parametrize(("side", "stride"), [(2, 4), (30, 4), (40, 8), (100, 16), (400, 32)])
@pytest.mark.parametrize("centre", [(0.5, 255.9), (101.0, 77.0)])
def test_every_box_peaks_at_its_nearest_token_on_the_level_for_its_size(side, stride, centre):
    grid = grid_of(256)
    token, heat = gaussians(torch.tensor([[*centre, side, side]]), grid)
    assert heat.max() == 1
    cell = grid.cells[token[0, heat.argmax()]]
    assert cell[2] == stride
    assert (cell[:2] - torch.tensor(centre)).abs().max() <= stride / 2


def test_the_dense_loss_vanishes_for_the_right_answer_in_the_right_image_and_class():
    grid, box = grid_of(64), torch.tensor([[20.0, 30, 32, 38]])
    targets = Targets.of([box[:0], box], [torch.zeros(0).long(), torch.tensor([1])])
    token, heat = gaussians(targets.boxes[1], grid)
    wanted = torch.zeros(2, len(grid.cells), 2)
    wanted[1, token[0], 1] = heat[0]
    boxes = targets.boxes[1].expand(2, len(grid.cells), 4)
    assert max(dense_loss(wanted.logit(1e-6), boxes, targets, grid)) < 1e-4
    assert dense_loss(wanted.flip(0).logit(1e-6), boxes, targets, grid)[0] > 1
    assert dense_loss(wanted.logit(1e-6), boxes + 2, targets, grid)[1] > 0.5


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("count", [0, 900])
def test_one_image_with_no_boxes_or_900_tiny_ones_has_a_finite_loss_in_bf16(name, count):
    torch.manual_seed(0)
    config = PRESETS[name]
    objective = Objective(build_model(config, 1), recipe_for(name, config), 1, config.width)
    corners = torch.rand(count, 2) * 62
    targets = Targets.of([torch.cat([corners, corners + 2], 1)], [torch.zeros(count).long()])
    with torch.autocast("cpu", torch.bfloat16):
        terms, outputs = objective(torch.rand(1, 3, 64, 96), targets)
    loss = sum(terms.values())
    loss.backward()
    assert {each.dtype for each in (*terms.values(), *outputs.final)} == {torch.float32}
    assert 0 < loss.item() < math.inf
    assert all(p.grad.isfinite().all() for p in objective.parameters() if p.grad is not None)


def terms_of(name, **recipe_changes):
    torch.manual_seed(0)
    config = PRESETS[name].changed({"width": 32, "backbone.width": 8})
    recipe = recipe_for(name, config).changed(recipe_changes)
    images, model = torch.rand(1, 3, 64, 96), build_model(config, 1)
    targets = Targets.of([torch.tensor([[30.0, 20, 60, 40]] * 4)], [torch.zeros(4).long()])
    return Objective(model, recipe, 1, 32)(images, targets)[0]


def test_the_denoising_loss_does_not_grow_with_the_number_of_groups():
    few, many = (terms_of("rt-detr", denoising_queries=count)["denoising"] for count in (20, 200))
    assert (many / few).item() == pytest.approx(1, abs=0.25)


def test_the_printed_salience_loss_is_a_switch_of_the_recipe():
    usual, printed = (terms_of("salience-detr", salience_loss=k) for k in ("soft-focal", "printed"))
    assert [name for name in usual if usual[name] != printed[name]] == ["salience"]


def test_a_large_box_on_a_single_fine_level_fades_out_before_its_window_ends():
    grid = Grid.of([torch.empty(1, 1, 64, 64)], [4], torch.empty(1, 3, 256, 256))
    heat = gaussians(torch.tensor([[130.0, 130, 100, 100]]), grid)[1].view(7, 7)
    assert heat[0].max() < 0.1
