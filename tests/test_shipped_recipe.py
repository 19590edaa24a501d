"""The data that the shipped weights learn from."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from other_cameras import through_another_lens
from sky_data import Sources, sky_dataset, tightened
from train_weights import RECIPE_CHANGES, TRAININGS, with_rare_classes_repeated

from dronedet_core import Detector
from dronedet_core.data.dataset import NO_OBJECTS, Category, Dataset, Frame, Objects
from dronedet_core.data.images import read_image
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.errors import InputError
from dronedet_core.training.recipes import Recipe

CLASSES = (Category(id=1, name="bird"), Category(id=2, name="drone"))
LOOSE = [30, 30, 60, 55]


def spot(label):
    pixels = np.full((256, 320), 60, np.uint8)
    pixels[40:44, 40:50] = 250
    return Frame(1, "spot.png", 320, 256, partial(read_image, pixels), Objects.of([LOOSE], [label]))


@pytest.fixture
def sources():
    calm = replace(spot(0), read=partial(read_image, np.full((256, 320), 60, np.uint8)))
    return Sources(Dataset("a", CLASSES, [calm]), Dataset("b", CLASSES, [spot(0), spot(1)]))


def test_drones_fly_over_the_scenery_that_is_given():
    settings = SceneSettings(drones=3, width=128, height=96)
    halves = np.tile(np.repeat(np.float32([0.1, 0.6]), 64), (96, 1))
    scene, empty = (simulate_still(1, s, halves) for s in (settings, replace(settings, drones=0)))
    assert np.median(empty.pixels[:, 70:]) > np.median(empty.pixels[:, :58]) + 40
    for left, top, right, bottom in scene.boxes.round().astype(int):
        inside = np.s_[top:bottom, left:right]
        assert (scene.pixels[inside].astype(int) - empty.pixels[inside]).max() > 20
    with pytest.raises(InputError, match="128×96"):
        simulate_still(1, settings, halves.T)


def test_a_loose_box_shrinks_to_its_glow_unless_that_runs_into_clutter():
    pixels = spot(1).read()[..., 0].copy()
    assert tightened(pixels, np.array(LOOSE)).tolist() == [39, 39, 51, 45]
    pixels[50:, :] = 200
    assert tightened(pixels, np.array(LOOSE)) is None


@pytest.mark.parametrize("seed", range(20))
def test_through_another_lens_a_dim_drone_stays_in_sight_and_in_its_box(seed):
    pixels = np.full((120, 200), 60, np.uint8)
    pixels[80:90, 130:150], pixels[5:15, 5:25] = 100, 255  # a dim drone, and a hot roof
    scene = pixels, np.array([[128.0, 78, 152, 92]])
    seen, (box,) = through_another_lens(np.random.default_rng(seed), scene)
    below_the_roof = np.arange(len(seen))[:, None] > len(seen) / 3
    rows, columns = np.nonzero((seen > np.median(seen) + 20) & below_the_roof)
    glow = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert np.abs(glow - box).max() < 0.35 * (box[2] - box[0])


def test_scenery_holds_no_unlabelled_drone_nor_a_bird_too_small_to_tell(sources):
    rng = np.random.default_rng(0)
    assert all(sources.scenery(rng).max() == 60 for _ in range(40))


def test_the_sky_frames_depend_on_the_seed_alone(sources, tmp_path):
    first, again, other = (
        sky_dataset(sources, count, seed, tmp_path / f"{count}-{seed}").frames
        for count, seed in ((12, 0), (8, 0), (8, 1))
    )
    assert all(np.array_equal(a.read(), b.read()) for a, b in zip(first, again, strict=False))
    assert not any(np.array_equal(a.read(), b.read()) for a, b in zip(first, other, strict=False))


def test_frames_of_a_rare_class_come_more_often():
    frames = [spot(0)] * 9 + [spot(1), replace(spot(0), objects=NO_OBJECTS)]
    repeated = with_rare_classes_repeated(Dataset("a", CLASSES, frames)).frames
    assert [f.objects.labels.tolist() for f in repeated] == [[0]] * 9 + [[1]] * 3 + [[]]


@pytest.mark.parametrize("name", TRAININGS)
def test_the_script_describes_the_weights_that_are_shipped(name):
    header, (preset, data, steps) = Detector.load(name, "cpu").header, TRAININGS[name]
    assert (header.preset, header.training["steps"]) == (preset, steps)
    assert Recipe(**header.training["recipe"]).model_dump().items() >= RECIPE_CHANGES[data].items()
    assert header.training["init"] is None
    assert header.preprocessing.frame_size in (None, (640, 512))  # what `export` defaults to
