"""What the lessons on CAS, BBS, GRE and memory show is what the model itself does."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dronedet_core.data.simulated import as_frame
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.inference.detector import Detector
from dronedet_core.widgets.memory_slots import slots_off
from dronedet_core.widgets.relations import Token, draw_crowding
from dronedet_core.widgets.token_filter import Dealer


@pytest.fixture(scope="module")
def detector():
    return Detector.load("gm-detr-nano-sky", "cpu")


@pytest.fixture(scope="module")
def frame():
    return as_frame(simulate_still(0, SceneSettings(drones=4, width=160, height=128)))


@pytest.mark.parametrize("ratio", [0.25, 4])
def test_the_dealer_keeps_what_a_model_with_those_settings_keeps(detector, frame, ratio):
    changed = detector.changed({"encoder.boundary_ratio": ratio, "encoder.level_shares": [0.02]})
    dealer = Dealer(detector, frame, simulated=True)
    dealt = dealer.tokens.points[dealer.deal(ratio, budget=2)]
    np.testing.assert_array_equal(dealt, changed.trace(frame.read()).filtered.points)


@pytest.mark.parametrize("layer", [0, 1])
def test_a_tokens_two_kinds_of_weight_average_to_those_that_the_layer_used(detector, frame, layer):
    token = Token.on_largest(detector, frame, layer)
    mean = (token.content_weights + token.relation_weights()) / 2
    torch.testing.assert_close(mean, token.weights)


def test_a_lone_object_still_gives_a_picture_of_crowding(detector, frame):
    alone = replace(frame, objects=frame.objects[:1])
    assert draw_crowding(detector, alone, True).size == draw_crowding(detector, frame, True).size


def test_hiding_every_slot_equals_a_decoder_with_no_memory(detector, frame):
    with slots_off(detector, [0, 1]):
        hidden = detector.trace(frame.read()).layers[-1].result
    forgetful = detector.changed({})
    forgetful.model.decoder.memory = None
    wanted = forgetful.trace(frame.read()).layers[-1].result
    np.testing.assert_allclose(hidden.probabilities, wanted.probabilities, atol=1e-4)


def test_slots_come_back_even_after_an_error(detector, frame):
    before = detector.trace(frame.read()).layers[0].memory_attention
    with pytest.raises(KeyError), slots_off(detector, [1]):
        during = detector.trace(frame.read()).layers[0].memory_attention
        raise KeyError
    assert during[:, 0].any() and before[:, 1].any() and not during[:, 1].any()
    np.testing.assert_array_equal(detector.trace(frame.read()).layers[0].memory_attention, before)
