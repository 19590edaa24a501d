from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from dronedet_core import Detector
from dronedet_core.analysis.cures import Cure, Cures, local_stretch, try_cures
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.why_missed import SPOT_CLASSES, spot_frame
from dronedet_core.data.dataset import Frame, Objects
from dronedet_core.data.images import read_image
from dronedet_core.data.reading import Reading
from dronedet_core.data.simulated import CLASSES
from dronedet_core.inference.preprocessing import Preprocessing

X, Y = 400, 260


@pytest.fixture(scope="module")
def detector():
    return Detector.load("rt-detr-nano-sky")


def sky(level, heat, noise, size=(9, 5)):
    """A soft spot at X, Y on a noisy sky, and its box."""
    spot = np.zeros((384, 512))
    spot[Y : Y + size[1], X : X + size[0]] = heat
    values = (
        level + gaussian_filter(spot, 0.7) + np.random.default_rng(0).normal(0, noise, spot.shape)
    )
    return values.round()[..., None], [X - 2, Y - 2, X + size[0] + 2, Y + size[1] + 2]


def frame_of(raw, box, polarity="white-hot"):
    read = partial(read_image, raw, reading=Reading(polarity))
    return Frame(1, "a.png", *raw.shape[1::-1], read, Objects.of([box], [0]))


def cures_of(detector, frame, rule="iou", **source):
    """The cures that find a missed object, by both routes."""
    threshold = detector.threshold
    assert match(detector.predict(frame.read()), frame, CLASSES, rule).missed[0]
    quick = try_cures(detector, frame, CLASSES, 0, threshold, rule, **source)
    whole = Cures.of(detector, frame, CLASSES, **source)
    for one, other in zip(quick, whole.attempts(0, threshold, rule), strict=True):
        assert one.found == other.found == whole.finds(threshold, rule)[one.cure][0]
        if one.found:
            assert one.score >= threshold and one.score == pytest.approx(other.score, abs=0.05)
    assert not any(found[0] for found in whole.finds(1, rule).values())
    return {attempt.cure for attempt in quick if attempt.found}


def test_a_black_hot_frame_is_cured_by_polarity(detector):
    values, box = sky(190, -130, 2)
    assert cures_of(detector, frame_of(np.uint8(values), box)) == {Cure.POLARITY}


def test_a_faint_target_is_cured_by_a_stretch(detector):
    values, box = sky(100, 5, 0.25)
    assert cures_of(detector, frame_of(np.uint8(values), box)) == {Cure.STRETCH}


@pytest.mark.parametrize(
    ("kind", "polarity"), [("u2", "white-hot"), ("u2", "black-hot"), ("f4", "black-hot")]
)
def test_what_eight_bits_lost_only_raw_values_bring_back(detector, kind, polarity):
    values, box = sky(7000, 30, 2)
    values[:40, :60] = 47000  # a fire, which leaves the target a fifth of a grey level
    raw = (values if polarity == "white-hot" else 60000 - values).astype(kind)
    frame = frame_of(raw, box, polarity)
    assert cures_of(detector, frame) == set()
    assert cures_of(detector, frame, raw=raw, polarity=polarity) == {Cure.STRETCH}


@pytest.mark.parametrize("preprocessing", [Preprocessing(scale=0.25), Preprocessing(size=96)])
def test_a_target_too_small_for_the_input_is_cured_by_scale(detector, preprocessing):
    shrinking = preprocessing.changed({"frame_size": (512, 384)})
    small = Detector(detector.model, detector.header.changed({"preprocessing": shrinking}))
    values, box = sky(60, 130, 1, (5, 5))
    assert cures_of(small, frame_of(np.uint8(values), box)) == {Cure.SCALE}
    assert small.header.preprocessing == shrinking


def test_nothing_cures_an_empty_sky_and_crops_settle_that(detector):
    values, box = sky(100, 0, 2)
    frame, areas = frame_of(np.uint8(values), box), []
    assert cures_of(detector, frame) == set()
    with detector.model.register_forward_pre_hook(lambda _, x: areas.append(x[0][0, 0].numel())):
        try_cures(detector, frame, CLASSES, 0, detector.threshold)
    assert len(areas) == 3 and max(areas) <= 256 * 256


def test_a_doubtful_crop_gives_way_to_the_frame():
    detector = Detector.load("salience-detr-nano-sky")
    values, box = sky(190, -130, 2)
    frame = frame_of(np.uint8(values), box)
    score = float(Cures.of(detector, frame, CLASSES).found_at["iou"][Cure.POLARITY][0])
    for threshold, found in [(score, True), (score + 1e-4, False)]:
        attempt = try_cures(detector, frame, CLASSES, 0, threshold)[0]
        assert (attempt.found, attempt.score) == (found, score)


def test_a_clicked_spot_can_be_cured(detector):
    values, _ = sky(100, 5, 0.25)
    frame = spot_frame(detector.trace(np.uint8(values)), (X + 6, Y + 1), detector.threshold)
    attempts = try_cures(detector, frame, SPOT_CLASSES, 0, detector.threshold, "centre")
    assert [attempt.cure for attempt in attempts if attempt.found] == [Cure.STRETCH]


def test_blank_and_holed_frames_stretch_to_something_plain():
    assert np.ptp(local_stretch(np.full((5, 7, 1), 7000, np.uint16))) == 0
    values, _ = sky(20, 30, 1)
    values[3, 3] = np.nan
    assert local_stretch(values)[Y + 2, X + 4] > 200
