from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from scenes import spots

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.stress import Stress, stressed, stressed_pixels
from dronedet_core.analysis.stress_curves import sweep_scenes, sweep_stress
from dronedet_core.data.dataset import Frame, Objects
from dronedet_core.data.images import read_image
from dronedet_core.data.reading import Reading
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import SCENES, SceneSettings, simulate_still
from dronedet_core.errors import InputError

SMALL = SceneSettings("formation-shapes", "sky", 8, 256, 192, (8, 10))


@pytest.fixture(scope="module")
def detector():
    return Detector.load("rt-detr-nano-sky")


@pytest.fixture(scope="module")
def swarm():
    return as_frame(simulate_still(1, SMALL))


def frame_of(pixels, boxes=()):
    objects = Objects.of(boxes, [0] * len(boxes))
    return Frame(1, "a.png", *pixels.shape[1::-1], partial(read_image, pixels), objects)


def test_no_stress_changes_nothing(swarm):
    same = stressed(swarm, Stress())
    assert (same.read() == swarm.read()).all() and not len(same.ignored)
    assert (same.objects.boxes == swarm.objects.boxes).all()
    assert (same.read(Reading("black-hot")) == 255 - swarm.read()).all()


def test_each_stress_has_its_stated_strength():
    pixels = spots(0)[0][..., None]
    blurred = np.asarray(Image.fromarray(pixels[..., 0]).filter(ImageFilter.GaussianBlur(2)), float)
    assert abs(stressed_pixels(pixels, Stress(blur=2))[..., 0] - blurred).mean() < 0.5
    faint = stressed_pixels(pixels, Stress(contrast=0.25))
    assert (faint.mean(), 4 * faint.std()) == pytest.approx((pixels.mean(), pixels.std()), 0.01)
    assert (stressed_pixels(pixels, Stress(inverted=True)) == 255 - pixels).all()
    # Noise is the sensor's, so neither blur nor low contrast softens it.
    grey, stress = np.full((64, 64, 3), 128, np.uint8), Stress(noise=10, blur=3, contrast=0.1)
    noisy = stressed_pixels(grey, stress)
    assert noisy.std() == pytest.approx(10, 0.05) and not np.ptp(noisy, axis=2).any()
    assert (noisy == stressed_pixels(grey, stress)).all()
    assert (noisy != stressed_pixels(grey, stress.changed({"seed": 1}))).any()
    with pytest.raises(InputError, match="distance"):
        stress.changed({"distance": 0.5})


@given(st.integers(0, 999), st.floats(1, 4), st.integers(97, 140), st.integers(65, 99))
def test_boxes_follow_the_scene_into_the_distance(seed, distance, width, height):
    random = np.random.default_rng(seed)
    x, y = random.integers(16, 36, 2)
    pixels = np.zeros((height, width), np.uint8)
    pixels[y : y + 12, x : x + 20] = 200
    box = [[x, y, x + 20, y + 12]]
    frame = replace(
        frame_of(pixels, box), crowds=Objects.of(box, [0]), ignored=np.array(box, float)
    )
    far = stressed(frame, Stress(distance=distance))
    heat, moved = far.read()[..., 0] / 200, far.objects.boxes[0]
    assert heat.shape == pixels.shape
    centre = [np.average(places + 0.5, weights=heat) for places in np.indices(heat.shape)[::-1]]
    assert centre == pytest.approx((moved[:2] + moved[2:]) / 2, abs=0.3)
    assert far.objects.areas[0] == pytest.approx(240 / distance**2, 0.06)
    assert heat.sum() == pytest.approx((moved[2:] - moved[:2]).prod(), 0.15)
    assert (far.crowds.boxes[0] == moved).all() and (far.ignored[0] == moved).all()


def test_the_surround_has_no_edge_and_draws_no_detection(detector):
    ramp = np.add.outer(np.linspace(30, 150, 192), np.linspace(0, 90, 256))
    far = stressed(frame_of(np.uint8(ramp)), Stress(distance=3))
    levels = far.read()[..., 0].astype(int)
    assert max(abs(np.diff(levels, axis=axis)).max() for axis in (0, 1)) <= 4
    assert not len(detector.predict(far.read()))
    one = detector.predict(far.read(), 0)[:1]
    for box, counts in [
        ([9, 9, 19, 19], False),
        ([240, 90, 250, 99], False),
        ([99, 90, 109, 99], True),
    ]:
        assert match(replace(one, boxes=np.float32([box])), far, CLASSES).false[0] == counts


def test_curves_are_what_predict_gives_at_any_threshold(detector, swarm):
    passes = []
    with detector.model.register_forward_hook(lambda *_: passes.append(1)):
        steps = list(sweep_stress(detector, swarm, CLASSES))
        sweep = steps[-1]
        curves = {curve.name: curve for curve in sweep.curves(detector.threshold)}
    assert [step.done for step in steps] == list(range(1, sweep.total + 1))
    assert len(passes) == sweep.total - 4  # the clean frame is run once
    assert list(curves) == ["blur", "noise", "contrast", "distance", "polarity"]
    for curve in curves.values():
        assert curve.recall[0] > 0.8 and curve.recall[-1] < 0.5
    noisy = stressed(swarm, Stress(noise=curves["noise"].values[3]))
    for threshold, rule in [(0.05, "centre"), (0.6, "iou")]:
        matches = match(detector.predict(noisy.read(), threshold), noisy, CLASSES, rule)
        curve = sweep.curves(threshold, rule)[1]
        assert curve.recall[3] == matches.found.sum() / 8
        assert curve.false_alarms[3] == matches.false.sum()


def test_an_unlabelled_image_is_measured_against_the_models_own_detections(detector, swarm):
    bare = frame_of(swarm.read())
    *_, sweep = sweep_stress(detector, bare, None)
    assert "own detections" in sweep.reference
    for threshold in (0.05, 0.5):
        for curve in sweep.curves(threshold):
            assert (curve.recall[0], curve.false_alarms[0]) == (1, 0) and curve.recall[-1] < 1
            assert curve.objects[0] == len(detector.predict(bare.read(), threshold))
    assert np.isnan(sweep.curves(1)[0].recall).all()
    noisy = next(sweep_stress(detector, bare, None, Stress(noise=80)))
    assert noisy.curves(0.5)[0].recall[0] < 1  # the reference is still the clean image's


def test_a_sweep_stops_when_it_is_no_longer_asked(detector, swarm):
    passes = []
    with detector.model.register_forward_hook(lambda *_: passes.append(1)):
        *_, begun = islice(sweep_stress(detector, swarm, CLASSES), 2)
    assert len(passes) == 2 and [len(curve.recall) for curve in begun.curves(0.5)] == [2]


def test_scene_curves_vary_one_thing_each(detector):
    *_, sweep = sweep_scenes(detector, 1, SMALL, stills=1)
    formation, count, size = sweep.curves(detector.threshold)
    assert sweep.simulated and "simulated" in sweep.reference and sweep.done == sweep.total
    assert formation.values == list(SCENES) and set(formation.objects) == set(size.objects) == {8}
    assert count.objects.tolist() == count.values and count.recall[0] > count.recall[-1]
    for trial in sweep.trials[-len(size.values) :]:
        boxes = trial.frames[0].objects.boxes
        assert np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) == pytest.approx(trial.value, 0.05)
