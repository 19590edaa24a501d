import numpy as np
import pytest
import torch
import torch.nn.functional as F
from two_drones import CENTRES, NANO_WEIGHTS, near, peak, queries_of, small_detector, two_drones

from dronedet_core import Detector
from dronedet_core.analysis.attention import (
    SampledPoints,
    encoder_attention,
    encoder_attention_from,
    encoder_samples,
    memory_attention,
    query_samples,
    splat,
)
from dronedet_core.errors import InputError
from dronedet_core.models.deformable_attention import Samples
from dronedet_core.models.presets import PRESETS


@pytest.mark.parametrize("tile", [False, True])
@pytest.mark.parametrize("name", NANO_WEIGHTS)
def test_each_of_two_drones_draws_its_own_querys_attention(name, tile):
    trace = Detector.load(name, "cpu").trace(two_drones(), tile=tile)
    for query, centre in zip(queries_of(trace), CENTRES, strict=True):
        assert near(splat(trace, query_samples(trace, query)), centre, 64).sum() > 0.7
        from_query = encoder_attention_from(trace, query)
        assert np.abs(peak(from_query) - centre).max() < (24 if trace.filtered else 128)
        from_point = encoder_attention_from(trace, tuple(trace.query_points[query]))
        assert np.array_equal(from_point.values, from_query.values)
    if trace.filtered:
        assert np.abs(peak(encoder_attention(trace)) - CENTRES).max(1).min() < 16


@pytest.mark.parametrize("name", ["rt-detr", "drone-detr-nano"])
def test_aifi_maps_are_the_weights_that_pytorch_applied(name, monkeypatch):
    detector, applied, attend = small_detector(name), [], F.scaled_dot_product_attention

    def spy(query, key, value, bias):
        one_hot = torch.eye(key.shape[2]).expand(*key.shape[:2], -1, -1)
        applied.append(attend(query, key, one_hot, bias).numpy())
        return attend(query, key, value, bias)

    monkeypatch.setattr(F, "scaled_dot_product_attention", spy)
    trace = detector.trace(two_drones()[:96, :160], tile=False)
    weights = applied[0]  # (windows, heads, from, to)
    if name == "rt-detr":  # 3 × 3 cells, stretched
        row, received = weights[0, 1, 5].reshape(3, 3), weights[0].mean((0, 1)).reshape(3, 3)
        assert np.allclose(encoder_attention(trace).values, received, atol=1e-5)
    else:  # 3 × 5 cells, so the second window is mostly padding
        row = np.zeros((3, 5))
        row[:, 4] = weights[1, 1, 4].reshape(4, 4)[:3, 0]
    assert np.allclose(encoder_attention_from(trace, (150, 40), head=1).values, row, atol=1e-5)


@pytest.mark.parametrize("name", ["salience-detr-nano-sky", "gm-detr-nano-sky"])
def test_a_tokens_points_and_weights_are_those_that_the_encoder_read(name, monkeypatch):
    read, taps = [], Samples.taps
    monkeypatch.setattr(Samples, "taps", lambda self, grid: read.append(self) or taps(self, grid))
    loaded = Detector.load(name, "cpu")
    detector = Detector(loaded.model, loaded.header.changed({"preprocessing.scale": 0.5}))
    trace = detector.trace(two_drones())
    token = np.flatnonzero(trace.filtered.levels == 0)[0]
    samples = encoder_samples(trace, tuple(trace.filtered.points[token]), layer=1, head=2)
    points, weights = (part[0, token, 2].flatten(0, 1).numpy() for part in read[1])
    assert np.allclose(samples.points, 2 * points, atol=0.3)
    assert np.allclose(samples.weights, weights, atol=1e-3)
    assert (set(samples.layers), set(samples.heads)) == ({1}, {2})


def test_a_token_that_the_encoder_dropped_attends_to_nothing():
    trace = Detector.load("gm-detr-nano-sky", "cpu").trace(two_drones())
    point = tuple(trace.filtered.points[trace.filtered.layers_survived == 1][0])
    assert encoder_attention_from(trace, point, layer=0).values.sum() > 0
    assert encoder_attention_from(trace, point, layer=1) is None


def test_a_splat_is_the_gradient_of_bilinear_sampling():
    trace, random = small_detector("rt-detr-nano").trace(two_drones()), np.random.default_rng(0)
    points, weights = random.uniform(-20, 400, (200, 2)), random.dirichlet(np.ones(200))
    zeros = np.zeros(200, int)
    heat = splat(trace, SampledPoints(points, weights, zeros, zeros, zeros))
    cells = torch.zeros(1, 1, *heat.values.shape, dtype=torch.float64, requires_grad=True)
    places = torch.tensor(2 * points / heat.cell_size / heat.values.shape[::-1] - 1)
    read = F.grid_sample(cells, places[None, None], align_corners=False)
    (read.flatten() @ torch.tensor(weights)).backward()
    assert np.allclose(heat.values, cells.grad[0, 0], atol=1e-6)


@pytest.mark.parametrize("name", PRESETS)
def test_every_view_of_a_tiled_image_covers_it_for_every_preset(name):
    trace = small_detector(name).trace(two_drones()[:101, :150], 0, tile=True)
    last = len(trace.query_points) - 1  # the overview's, if there is one
    samples = query_samples(trace, last, layer=1, head=3)
    assert np.array_equal(samples.points, trace.layers[1].points[last, 3].reshape(-1, 2))
    assert query_samples(trace, last).weights.sum() == pytest.approx(1)
    kept = tuple(trace.filtered.points[0].clip(0, (150, 101))) if trace.filtered else last
    for heat in (encoder_attention(trace), encoder_attention_from(trace, kept)):
        assert 0 < heat.values.sum() <= 1 + 1e-4
        extent = np.multiply(heat.values.shape[::-1], heat.cell_size)
        assert ((extent > (149.9, 100.9)) & (extent - heat.cell_size < (150, 101))).all()
    memory = memory_attention(trace, last)
    assert (memory is not None) == name.startswith("gm")
    if memory:
        assert memory.slots == ["drone", "bird", "background"]
        assert np.array_equal(memory.shares[1], trace.layers[1].memory_attention[last])
        assert memory_attention(trace).shares.shape == (len(trace.layers), 3)


def test_a_query_layer_head_or_point_that_is_not_there_is_named():
    trace = small_detector("rt-detr-nano").trace(two_drones())
    for problem, call in {
        "no query 9999": lambda: query_samples(trace, 9999),
        "no layer 2; choose from 0 to 1": lambda: query_samples(trace, 0, layer=2),
        "no head 4": lambda: encoder_attention(trace, head=4),
        "outside the 384×288 image": lambda: encoder_attention_from(trace, (500, 20)),
    }.items():
        with pytest.raises(InputError, match=problem):
            call()
