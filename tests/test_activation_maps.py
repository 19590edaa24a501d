from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from two_drones import CENTRES, NANO_WEIGHTS, near, peak, queries_of, small_detector, two_drones

from dronedet_core import Detector
from dronedet_core.analysis.activation_maps import (
    METHODS,
    activation_map,
    default_layer,
    layer_names,
)
from dronedet_core.errors import InputError
from dronedet_core.models.presets import PRESETS


@pytest.mark.parametrize(("scale", "tile"), [(1, False), (1, True), (0.75, False)])
@pytest.mark.parametrize("name", NANO_WEIGHTS)
def test_each_of_two_drones_has_a_map_that_peaks_at_itself(name, scale, tile):
    loaded = Detector.load(name, "cpu")
    detector = Detector(loaded.model, loaded.header.changed({"preprocessing.scale": scale}))
    trace = detector.trace(two_drones(), tile=tile)
    for query, own, other in zip(queries_of(trace), CENTRES, CENTRES[::-1], strict=True):
        for method in ("HiResCAM", "LayerCAM"):
            heat = activation_map(detector, trace, query, method)
            assert near(heat, own).max() == 1
            assert near(heat, other).max() < 0.3  # attention lets one drone vouch for another
    both = activation_map(detector, trace)
    assert min(near(both, centre).max() for centre in CENTRES) > 0.3


@pytest.mark.parametrize("name", NANO_WEIGHTS)
def test_random_weights_destroy_the_maps(name):
    trained = Detector.load(name, "cpu")
    trace, random = trained.trace(two_drones()), small_detector(trained.header.preset)
    guesses = random.trace(two_drones(), 0)
    # The best two guesses, in either order: a bright spot can draw even a random model.
    maps = [activation_map(random, guesses, query) for query in guesses.detections.queries[:2]]
    for query in queries_of(trace):
        learned = activation_map(trained, trace, query).values.ravel()
        for heat in maps:
            assert learned @ heat.values.ravel() < 0.5 * learned @ learned
    peaks = np.array([peak(heat) for heat in maps])
    assert not (np.abs(peaks[:, None] - CENTRES).max(2) < 16).any(0).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_map_is_the_one_that_the_packages_own_pass_gives(method):
    import pytorch_grad_cam

    detector = Detector.load("gm-detr-nano-sky", "cpu")
    trace = detector.trace(two_drones())
    query = queries_of(trace)[0]
    ours = activation_map(detector, trace, query, method, "FCAF P3").values

    class Logit(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = detector.model

        def forward(self, images):
            out = self.model(images)
            token = out.selection.token_logits[:, out.selection.chosen[0, query], 0]
            return out.final.logits[:, query, 0] + token

    images = torch.tensor(two_drones() / 255, dtype=torch.float32).expand(1, 3, -1, -1)
    with getattr(pytorch_grad_cam, method)(Logit(), [detector.model.neck.merges[1]]) as cam:
        cam.get_target_width_height = lambda _: ours.shape[::-1]
        theirs = cam(images, [lambda logit: logit])[0]
    assert np.allclose((ours - ours.min()) / np.ptp(ours), theirs, atol=5e-3)


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_gives_maps_at_its_layers_and_is_left_as_it_was(name):
    detector = small_detector(name)
    trace = detector.trace(two_drones()[:101, :150], 0, tile=True)
    query = len(trace.query_points) - 1  # the overview's, if there is one
    layers = layer_names(detector)
    for layer in layers if "nano" in name else (layers[0], layers[-1]):  # twins share the rest
        heat = activation_map(detector, trace, query, "LayerCAM", layer)
        assert 0 <= heat.values.min() <= heat.values.max() <= 1
        if " P" in layer:
            stride = 2 ** int(layer.split(" P")[1][0])
            assert heat.cell_size == pytest.approx(np.multiply(stride, trace.tiling.factors))
    assert activation_map(detector, trace, 0, "LayerCAM", layers[0]).values.max() == 1
    assert all(p.grad is None and p.requires_grad for p in detector.model.parameters())
    assert not any(module._forward_hooks for module in detector.model.modules())
    assert torch.is_grad_enabled()


def test_the_default_layer_is_the_finest_map_after_attention():
    assert [default_layer(Detector.load(name, "cpu")) for name in NANO_WEIGHTS] == [
        "CCFM P3 top-down",
        "EDF-FAM P2 top-down",
        "PAN P3 top-down",
        "Encoder output",
    ]


def test_maps_and_predictions_share_a_detector_between_threads():
    detector = Detector.load("rt-detr-nano-sky", "cpu")
    trace = detector.trace(two_drones())
    jobs = [
        lambda: activation_map(detector, trace).values,
        lambda: detector.predict(two_drones()[:99]).boxes,
        torch.inference_mode()(lambda: activation_map(detector, trace, layer="ResNet P2").values),
    ]
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(3) as pool:
        for index, result in enumerate(pool.map(lambda job: job(), jobs * 4)):
            assert np.allclose(result, expected[index % 3], atol=1e-4)


def test_no_detections_give_a_blank_map_and_wrong_choices_are_named():
    detector, other = (Detector.load(name, "cpu") for name in NANO_WEIGHTS[:2])
    assert not activation_map(detector, detector.trace(np.zeros((64, 64), np.uint8))).values.any()
    trace = detector.trace(two_drones())
    with pytest.raises(InputError, match="no layer 'FCAF P2'; choose from ResNet P2, "):
        activation_map(detector, trace, layer="FCAF P2")
    with pytest.raises(InputError, match="no method 'ScoreCAM'"):
        activation_map(detector, trace, method="ScoreCAM")
    with pytest.raises(InputError, match="another detector"):
        activation_map(other, trace)
