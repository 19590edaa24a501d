"""Tiling, with an oracle in the model's place: it boxes each patch of one grey level."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from dronedet_core import Detector
from dronedet_core.boxes import to_cxcywh
from dronedet_core.data.dataset import Category
from dronedet_core.inference.checkpoint import Header
from dronedet_core.inference.preprocessing import Preprocessing, padded, resize
from dronedet_core.inference.stitching import add_tile, blank_map, join_stages
from dronedet_core.inference.tiling import plan_tiles
from dronedet_core.inference.trace import Stage
from dronedet_core.models.outputs import Predictions
from dronedet_core.models.presets import PRESETS

CLASSES = (Category(id=1, name="drone"), Category(id=2, name="bird"))
NANO, THERMAL = Preprocessing(), Preprocessing(size=640, frame_size=(640, 512))
sides = st.integers(1, 200) | st.integers(1, 8000)
frames = st.none() | st.tuples(st.integers(200, 4000), st.integers(200, 4000))
preprocessings = st.builds(Preprocessing, scale=st.sampled_from([0.01, 0.25, 0.71, 1, 2])) | (
    st.builds(
        Preprocessing,
        size=st.sampled_from([256, 640, 800]),
        keep_shape=st.booleans(),
        frame_size=frames,
    )
)


class Oracle(torch.nn.Module):
    """Boxes each bright patch that is 3 pixels or more across, and scores it for two classes."""

    def __init__(self):
        super().__init__()
        self.unused, self.inputs = torch.nn.Parameter(torch.zeros(1)), []

    def forward(self, images):
        self.inputs.append(tuple(images.shape[2:]))
        patches = ndimage.find_objects(ndimage.label(images[0, 0].numpy() > 0.5)[0])
        boxes = torch.tensor([[x.start, y.start, x.stop, y.stop] for y, x in patches]).view(-1, 4)
        boxes = torch.cat([boxes, torch.tensor([[0.0, 0, 9, 9]])])
        logits = torch.tensor([2.0, 3.0]).repeat(len(boxes), 1)
        logits[(boxes[:, 2:] - boxes[:, :2] < 3).any(1)] = logits[-1] = -9
        return SimpleNamespace(final=Predictions(logits[None], to_cxcywh(boxes)[None]))


def oracle(preprocessing):
    config = PRESETS["rt-detr" if preprocessing.size else "rt-detr-nano"]
    header = Header(preset="oracle", config=config, classes=CLASSES, preprocessing=preprocessing)
    return Detector(Oracle(), header)


def picture(width, height, boxes):
    pixels = np.zeros((height, width), np.uint8)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 255
    return pixels


def assert_boxes(found, boxes, within):
    assert len(found) == len(boxes)
    gaps = np.abs(found.boxes[:, None] - np.array(boxes)).max(2)
    assert (gaps.min(0) <= within).all()


def merged(tiling, look):
    """Merge what `look(tile)` gives: rows of a box and a score."""
    stages = []
    for tile in tiling.tiles:
        rows = np.array(look(tile), np.float32).reshape(-1, 5)
        stages.append(Stage(rows[:, :4], rows[:, 4:], tiling.image_size, CLASSES[:1]))
    return join_stages(stages, tiling, confident=0.5)


def visible(boxes, tile):
    boxes = np.array(boxes).clip(tile.region[:2] * 2, tile.region[2:] * 2)
    return boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]


@given(sides, sides, preprocessings, st.sampled_from([None, True]), st.integers(0, 99))
def test_each_point_has_one_owner_which_sees_well_beyond_it(width, height, prepare, force, seed):
    tiling = plan_tiles((width, height), prepare, force)
    points = np.random.default_rng(seed).uniform(0, (width, height), (300, 2))
    owns = np.array([tile.owns(points) for tile in tiling.grid])
    assert (owns.sum(0) == 1).all()
    regions = np.array([tile.region for tile in tiling.grid])[owns.argmax(0)]
    reach = (np.array(tiling.overlap) / 2 - 1).clip(0)
    assert (regions[:, :2] <= (points - reach).clip(0)).all()
    assert (regions[:, 2:] >= (points + reach).clip(max=(width, height))).all()
    assert (regions >= 0).all()
    assert (regions[:, 2:] <= (width, height)).all()


@given(sides, sides, st.sampled_from([0.25, 1, 2]))
def test_work_follows_the_pixels_and_no_pass_is_larger_than_a_tile(width, height, scale):
    prepare = Preprocessing(scale=scale)
    areas = [np.prod(tile.resized) for tile in plan_tiles((width, height), prepare).tiles]
    assert max(areas) <= 1024**2
    assert sum(areas) <= 1.4 * np.prod(prepare.resized(width, height))


@given(sides, sides, preprocessings, st.sampled_from([4, 32]))
def test_a_stitched_map_shows_each_place_once_and_where_it_is(width, height, prepare, stride):
    tiling = plan_tiles((width, height), prepare, tile=True)
    across, count = (blank_map("", 32, tiling) for _ in range(2))
    for tile in tiling.grid:
        columns, rows = (-(-side // stride) for side in tile.resized)
        x = tile.origin[0] + (np.arange(columns) + 0.5) * stride * tile.factors[0]
        add_tile(across, np.tile(x, (rows, 1)), stride, tile, core=True)
        add_tile(count, np.ones((rows, columns)), stride, tile, core=True)
    assert (count.values == 1).all()
    centres = (np.arange(across.values.shape[1]) + 0.5) * across.cell_size[0]
    assert np.abs(across.values - centres).max() <= 0.6 * across.cell_size[0] + 1


@given(st.integers(0, 10_000), st.sampled_from([NANO, THERMAL]))
def test_objects_of_any_size_appear_once_and_whole_wherever_the_seams_fall(seed, prepare):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(1100, 3500, 2).tolist())
    tiling, boxes = plan_tiles(size, prepare), np.zeros((0, 4))
    for side in np.geomspace(1400, 5, 60):
        tile = tiling.grid[random.integers(len(tiling.grid))]
        near = np.array([*tile.core, *tile.region]).reshape(4, 2)[random.integers(0, 4, 2), [0, 1]]
        low = near.clip(0, size) - side * random.uniform(0, 1, 2)
        box = np.r_[low, low + side * random.uniform(0.7, 1, 2)]
        free = ((box[:2] > boxes[:, 2:] + 1) | (box[2:] < boxes[:, :2] - 1)).any(1).all()
        if free and (box >= 0).all() and (box[2:] <= size).all():
            boxes = np.vstack([boxes, box])

    def look(tile):
        seen = visible(boxes, tile)
        if tile is tiling.overview:
            seen = seen[(seen[:, 2:] - seen[:, :2] > 40).all(1)]
        noise = random.uniform(-0.4, 0.4, seen.shape)
        return np.c_[seen + noise, random.uniform(0.55, 1, len(seen))]

    stage = merged(tiling, look)
    found = stage.detections(0.5)
    assert_boxes(found, boxes, within=0.5)
    assert np.array_equal(found.scores, stage.probabilities[found.queries, 0])
    assert np.array_equal(stage.detections(0.8).boxes, found.above(0.8).boxes)


@pytest.mark.parametrize("shift", [-2, 2])
def test_tiles_that_disagree_on_which_side_a_tiny_object_lies_give_one_box(shift):
    tiling = plan_tiles((1500, 800), NANO)
    seam = tiling.grid[0].core[2]

    def look(tile):
        x = seam + (shift if tile is tiling.grid[0] else -shift) / 2
        return [[x - 2.5, 100, x + 2.5, 105, 0.9]]

    assert len(merged(tiling, look).detections(0.5)) == 1


def test_overlapping_neighbours_on_a_seam_stay_two_and_a_faint_box_stretches_neither():
    tiling = plan_tiles((1500, 800), NANO)
    seam = tiling.grid[0].core[2]
    pair = [[seam - 8, 100, seam + 4, 110], [seam - 4, 100, seam + 8, 110]]
    long, faint = [seam - 300, 300, seam + 60, 340], [seam - 64, 300, seam + 400, 340, 0.02]

    def look(tile):
        rows = [[*box, 0.9] for box in visible([*pair, long], tile)]
        return rows[:2] + ([faint] if tile.region[0] else rows[2:])

    assert_boxes(merged(tiling, look).detections(0.5), [*pair, long], within=0)


def test_parts_of_a_large_object_give_way_to_the_overview_and_tiny_objects_on_it_do_not():
    tiling = plan_tiles((4000, 3000), Preprocessing(size=640))
    dog, flea = [500, 400, 3500, 2700], [2000, 1500, 2010, 1510]

    def look(tile):
        if tile is tiling.overview:
            return [[*dog, 0.7]]
        left, top = tile.region[:2]
        fur = visible([dog], tile).clip((left + 200, top + 200) * 2, (left + 400, top + 400) * 2)
        return [[*box, 0.9] for box in (*fur, *visible([flea], tile))]

    assert_boxes(merged(tiling, look).detections(0.5), [dog, flea], within=0)


@pytest.mark.parametrize("prepare", [NANO, THERMAL, Preprocessing(size=800, keep_shape=True)])
def test_ten_pixel_objects_in_4000_by_3000_are_found_beside_a_large_one(prepare):
    x, y = (round(at) for at in plan_tiles((4000, 3000), prepare).grid[0].core[2:])
    boxes = [
        [x - 5, y - 5, x + 5, y + 5],
        [x - 12, 100, x - 2, 110],
        [x + 2, 100, x + 12, 110],
        [3990, 2990, 4000, 3000],
    ]
    detector, large = oracle(prepare), [1500, 1200, 3300, 2500]
    found = detector.predict(picture(4000, 3000, [*boxes, large]))
    assert_boxes(found, [*boxes, large], within=4)
    assert_boxes(found[found.boxes[:, 2] - found.boxes[:, 0] < 99], boxes, within=1)
    assert max(map(np.prod, detector.model.inputs)) <= 1024**2
    if prepare.size:
        assert len(detector.predict(picture(4000, 3000, boxes), tile=False)) < len(boxes)


@pytest.mark.parametrize("size", [(32, 32), (333, 517), (64, 128), (128, 64), (7350, 150)])
@pytest.mark.parametrize("prepare", [NANO, THERMAL, Preprocessing(size=800, keep_shape=True)])
def test_boxes_land_on_the_object_in_an_image_of_any_shape(size, prepare):
    boxes = [[2, 3, 12, 11], [size[0] - 14, size[1] - 13, size[0] - 3, size[1] - 4]]
    for tile in (None, True):
        assert_boxes(oracle(prepare).predict(picture(*size, boxes), tile=tile), boxes, within=1)


@pytest.mark.parametrize(
    ("prepare", "size", "tiled"),
    [
        (NANO, (1280, 720), False),
        (NANO, (1920, 1080), True),
        (Preprocessing(scale=0.25), (4000, 3000), False),
        (Preprocessing(scale=0.25), (6000, 4000), True),
        (THERMAL, (720, 540), False),
        (THERMAL, (1280, 1024), True),
        (Preprocessing(size=640, frame_size=(4000, 3000)), (4000, 3000), False),
        (Preprocessing(size=640, frame_size=(1920, 1080)), (1080, 1920), False),
        (Preprocessing(size=640), (1280, 960), False),
        (Preprocessing(size=640), (4000, 3000), True),
    ],
)
def test_an_image_is_tiled_if_it_is_large_for_the_model_or_on_request(prepare, size, tiled):
    counts = [len(plan_tiles(size, prepare, tile).tiles) for tile in (None, False, True)]
    assert [count > 1 for count in counts] == [tiled, False, True]


def test_a_fixed_size_model_sees_each_tile_as_it_saw_a_training_frame():
    detector = oracle(Preprocessing(size=640, frame_size=(1280, 1024)))
    for size in ((4000, 3000), (7350, 150)):
        for tile in plan_tiles(size, detector.header.preprocessing).grid:
            assert tile.factors == pytest.approx((2, 1.6), rel=0.01)
        detector.predict(picture(*size, []))
    assert set(detector.model.inputs) == {(640, 640)}


def test_a_query_that_scores_high_for_two_classes_is_one_box_of_the_better():
    boxes = [[x, y, x + 10, y + 10] for x, y in product(range(20, 1500, 70), (30, 400))]
    found = oracle(NANO).predict(picture(1500, 800, boxes))
    assert_boxes(found, boxes, within=0)
    assert set(found.names) == {"bird"}
    assert len(set(found.queries)) == len(boxes)


def test_resizing_a_large_image_in_bands_changes_no_value():
    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1300, 3), np.uint8)
    at_once = padded(resize(NANO.to_tensor(pixels), 333, 290), 333, 290)
    assert torch.allclose(NANO.prepare(pixels, (333, 290), (1, 1))[0], at_once, atol=1e-6)
