import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageColor

from dronedet_core.analysis.matching import Matches
from dronedet_core.data.dataset import Category, Objects
from dronedet_core.inference.detections import Detections
from dronedet_core.plots.crops import draw_crop
from dronedet_core.plots.lens import Layout, Lens
from dronedet_core.plots.marks import FALSE, FOUND, IGNORED, MISSED, mark_classes, mark_matches
from dronedet_core.plots.overlay import draw_boxes, draw_detections

NOISE = np.random.default_rng(0).integers(0, 256, (512, 640, 1), np.uint8)
TINY = np.array([[100.0, 200, 106, 206]])


def below_bar(marked, title="model", simulated=False):
    return np.array(draw_boxes(NOISE, marked, title, simulated))[-1024:]


def coloured(picture, mark):
    return (picture == ImageColor.getrgb(mark.colour)).all(-1)


def test_pixels_are_repeated_and_words_stay_off_the_image():
    picture = below_bar({FOUND: np.zeros((0, 4))}, "long\nname " * 99, simulated=True)
    assert (picture == NOISE.repeat(2, 0).repeat(2, 1)).all()


@pytest.mark.parametrize("mark", [FOUND, FALSE, MISSED])
def test_a_box_surrounds_a_tiny_target_and_covers_none_of_it(mark):
    picture, target = below_bar({mark: TINY}), np.s_[400:412, 200:212]
    assert (picture[target] == below_bar({})[target]).all()
    rows, columns = coloured(picture, mark).nonzero()
    assert 384 <= rows.min() < 400 and 412 <= rows.max() < 428
    assert 184 <= columns.min() < 200 and 212 <= columns.max() < 228


def test_verdicts_differ_in_shape_as_well_as_colour():
    shapes = {coloured(below_bar({m: TINY}), m).tobytes() for m in (FOUND, FALSE, MISSED)}
    assert len(shapes) == 3


def test_a_long_name_does_not_push_out_the_word_simulated():
    real, simulated = (draw_boxes(NOISE, {}, "x" * 500, flag) for flag in (False, True))
    assert real.tobytes() != simulated.tobytes()


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9000, 1), (4000, 3, 3), (2160, 4096, 3)])
def test_any_image_and_box_give_a_picture_of_modest_size(shape):
    boxes = np.array([[-5.0, -5, 1e7, 1e7], [0, 0, 0, 0]])
    picture = draw_boxes(np.zeros(shape, np.uint8), {MISSED: boxes, FALSE: boxes}, "model")
    assert 1200 <= max(picture.size) <= 3000


def test_each_box_takes_the_mark_of_its_verdict():
    boxes, zeros = np.arange(20.0).reshape(5, 4), np.zeros(3, np.int64)
    found = Detections(boxes[:3], np.ones(3), zeros, zeros, (Category(id=1, name="drone"),))
    verdicts = [np.array(flags, bool) for flags in ([1, 0, 0], [0, 1, 0], [0, 1])]
    marked = mark_matches(found, Objects.of(boxes[3:], [0, 0]), Matches(*verdicts, by_class=True))
    lefts = {mark: rows[:, 0].tolist() for mark, rows in marked.items()}
    assert lefts == {FOUND: [0], FALSE: [4], IGNORED: [8], MISSED: [16]}


def detections(labels, classes):
    boxes = TINY + 25 * np.arange(len(labels))[:, None] * [1, 0, 1, 0]
    categories = tuple(Category(id=n, name=f"$x^2$ class {n}") for n in range(classes))
    labels = np.array(labels, np.int64)
    return Detections(boxes, np.ones(len(labels)), labels, labels, categories)


def test_21_classes_each_have_a_look_of_their_own():
    assert len({(mark.colour, mark.shape) for mark in mark_classes(detections([], 21))}) == 21


@pytest.mark.parametrize("classes", [1, 4, 10, 80])
def test_the_legend_shows_each_class_found_and_never_changes_the_pictures_size(classes):
    found = detections([0, classes - 1], classes)
    picture = np.array(draw_detections(NOISE, found, "model"))
    empty = np.array(draw_detections(NOISE, found[:0], "model"))
    assert picture.shape == empty.shape
    assert (empty[-1024:] == below_bar({})).all()
    for mark, boxes in mark_classes(found).items():
        if len(boxes):
            assert coloured(picture[:-1024], mark).any() and coloured(picture[-1024:], mark).any()


@given(st.data(), st.integers(1, 3000), st.integers(1, 700), st.sampled_from([1, 4, 12]))
def test_a_lens_shows_its_spot_and_a_click_there_means_it(data, width, height, zoom):
    spot = [data.draw(st.integers(0, side - 1)) + 0.5 for side in (width, height)]
    layout = Layout.of(np.empty((height, width, 1), np.uint8), Lens(spot=tuple(spot), zoom=zoom))
    x, y = layout.place(np.array(spot)) - 0.5
    assert layout.spot_at(x, y) == pytest.approx(spot) and layout.spot_at(x, -2) is None


def test_the_ticks_around_a_magnified_spot_leave_a_drone_bare():
    picture = np.array(draw_boxes(NOISE, {}, "model", lens=Lens(spot=(300, 200), zoom=4)))
    same = picture[-1024:, :, 0] == NOISE[136:264, 220:380, 0].repeat(8, 0).repeat(8, 1)
    assert same[512 - 96 : 512 + 96, 640 - 96 : 640 + 96].all() and not same.all()


def test_a_crop_at_a_corner_keeps_its_object_in_the_middle():
    crop = np.array(draw_crop(NOISE, np.array([0.0, 0, 6, 6]), {}, 96))[..., 0]
    assert (crop[36::4, 36::4] == NOISE[:15, :15, 0]).all() and not crop[:36].any()


def test_a_large_image_can_keep_every_pixel():
    large = np.tile(NOISE, (2, 6, 1))
    picture = draw_detections(large, detections([], 1), "model", shrink=False)
    assert (np.array(picture)[-1024:] == large).all()
