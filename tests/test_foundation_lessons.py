"""The numbers that the first lessons print, against the formulas in their prose."""

from itertools import permutations

import numpy as np
import pytest

from dronedet_core.data.dataset import Frame, Objects
from dronedet_core.training.matcher import match, matching_costs
from dronedet_core.widgets.detr_learning import toy_problem
from dronedet_core.widgets.tiny_targets import between_centres, overlap_after


@pytest.mark.parametrize("stride", [4, 8, 16])
def test_boxes_fall_between_centres_as_often_as_the_formula_says(stride):
    corners = np.random.default_rng(0).uniform(16, 112, (4000, 2))
    objects = Objects.of(np.hstack([corners, corners + np.array([5, 3])]), np.zeros(4000))
    share = between_centres(Frame(1, "", 128, 128, None, objects), stride) / 4000
    assert share == pytest.approx(1 - min(1, 5 / stride) * min(1, 3 / stride), abs=0.02)


def test_a_moved_square_overlaps_as_the_formula_says():
    across, down = np.random.default_rng(0).uniform(0, 8, (2, 100))
    shared = (5 - across).clip(0) * (5 - down).clip(0)
    assert overlap_after(5, across, down)[0] == pytest.approx(shared / (50 - shared))


def test_the_toy_problem_defeats_a_greedy_matcher():
    costs, pairs = matching_costs(*toy_problem())[0], match(*toy_problem())
    best = min(permutations(range(5), 3), key=lambda rows: costs[list(rows), range(3)].sum())
    assert tuple(pairs.query[pairs.target.argsort()].tolist()) == best
    assert costs.argmin(0).tolist()[:2] == [0, 0]
    assert best.index(0) != costs[0].argmin()


def test_query_a_can_be_dropped():
    assert 0 not in match(*toy_problem(a_across=42, a_score=0.05)).query
