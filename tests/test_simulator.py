import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from dronedet_core.data.simulator import (
    BACKGROUNDS,
    SCENES,
    SceneSettings,
    simulate_clip,
    simulate_still,
)
from dronedet_core.data.simulator.flight import plan_flight
from dronedet_core.errors import InputError

SEEDS = range(4)


def centres(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sides(boxes):
    return boxes[:, 2:] - boxes[:, :2]


def gaps(points):
    return cdist(points, points) + np.diag(np.full(len(points), np.inf))


def overlapping(boxes):
    apart = (boxes[:, None, :2] >= boxes[None, :, 2:]).any(axis=2)
    return (~apart & ~apart.T).sum(axis=1) > 1


def boxes_of(scene, seed):
    return simulate_still(seed, SceneSettings(scene, "sky", 24, drone_size=(10, 14))).boxes


def flight_of(scene, seed):
    return plan_flight(np.random.default_rng(seed), scene, 24, np.array([720.0, 540.0]), (10, 14))


def with_and_without_drones(seed, background):
    """A seed keeps its camera, backdrop and noise whatever the swarm, so they cancel."""
    frame, empty = (
        simulate_still(seed, SceneSettings(background=background, drones=count))
        for count in (20, 0)
    )
    return frame, frame.pixels.astype(int) - empty.pixels


def test_a_seed_gives_the_same_frame_in_any_thread():
    alone = [simulate_still(seed) for seed in SEEDS]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(simulate_still, SEEDS))
    for first, second in zip(alone, together, strict=True):
        assert np.array_equal(first.pixels, second.pixels)
        assert np.array_equal(first.boxes, second.boxes)
    assert len({frame.pixels.tobytes() for frame in alone}) == len(alone)


def test_naming_what_the_seed_chose_changes_nothing():
    drawn = simulate_still(5)
    named = simulate_still(5, SceneSettings(drawn.scene, drawn.background, len(drawn.boxes)))
    assert np.array_equal(drawn.pixels, named.pixels)


def test_default_frames_have_the_promised_form_and_cover_every_choice():
    frames = [simulate_still(seed) for seed in range(30)]
    assert {frame.scene for frame in frames} == set(SCENES)
    assert {frame.background for frame in frames} == set(BACKGROUNDS)
    for frame in frames:
        boxes = frame.boxes
        assert (frame.pixels.shape, frame.pixels.dtype) == ((540, 720), np.uint8)
        assert (boxes.dtype, frame.track_ids.dtype) == (np.float32, np.int64)
        assert 20 <= len(boxes) == len(set(frame.track_ids)) <= 30
        assert (boxes >= 0).all() and (boxes[:, 2:] <= [720, 540]).all()
        assert (sides(boxes) > 0).all() and (sides(boxes) <= 30.001).all()
        whole = (boxes[:, :2] > 0).all(axis=1) & (boxes[:, 2:] < [720, 540]).all(axis=1)
        assert (sides(boxes[whole]).max(axis=1) >= 2.999).all()


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_every_box_holds_a_drone_and_no_drone_is_outside_a_box(background):
    for seed in SEEDS:
        frame, added = with_and_without_drones(seed, background)
        unlabelled = np.ones(added.shape, dtype=bool)
        for left, top, right, bottom in frame.boxes.astype(int):
            assert abs(added[top : bottom + 1, left : right + 1]).max() >= 12
            unlabelled[max(top - 8, 0) : bottom + 9, max(left - 8, 0) : right + 9] = False
        assert added[unlabelled].max() < 20


def test_boxes_are_tight():
    slack = []
    for seed in SEEDS:
        frame, added = with_and_without_drones(seed, "sky")
        for left, top, right, bottom in frame.boxes[~overlapping(frame.boxes)].round().astype(int):
            inside = added[top:bottom, left:right]
            rows, columns = np.nonzero(inside > 0.15 * inside.max())
            slack += [len(inside) - np.ptp(rows) - 1, inside.shape[1] - np.ptp(columns) - 1]
    assert np.percentile(slack, 90) <= 4  # both sides together


@pytest.mark.parametrize(("scene", "background"), list(zip(SCENES, BACKGROUNDS, strict=True)))
@pytest.mark.parametrize(
    ("width", "height", "drones"), [(32, 32, 1), (33, 301, 2), (301, 33, 0), (160, 120, 60)]
)
def test_odd_frames_and_counts_work(scene, background, width, height, drones):
    frame = simulate_still(1, SceneSettings(scene, background, drones, width, height))
    assert frame.pixels.shape == (height, width)
    assert frame.boxes.shape == (drones, 4)
    assert (sides(frame.boxes) > 0).all()


@pytest.mark.parametrize("size", [2, 9, 80])
def test_a_fixed_drone_size_is_kept(size):
    frame = simulate_still(2, SceneSettings("motion-blur", "sky", 3, drone_size=(size, size)))
    assert sides(frame.boxes).max(axis=1) == pytest.approx(size, abs=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
class TestScenes:
    def test_a_dense_swarm_is_one_tight_group(self, seed):
        distances = gaps(centres(boxes_of("dense", seed)))
        assert np.median(distances.min(axis=1)) < 3 * 14
        assert connected_components(distances < 60)[0] == 1

    def test_clusters_are_separate_groups(self, seed):
        assert 2 <= connected_components(gaps(centres(boxes_of("clusters", seed))) < 55)[0] <= 4

    def test_occlusion_overlaps_boxes(self, seed):
        assert overlapping(boxes_of("occlusion", seed)).sum() >= 6

    def test_motion_blur_is_fast_and_smeared(self, seed):
        flight = flight_of("motion-blur", seed)
        track = np.array([flight.centres_at(index / 25) for index in range(75)])
        assert np.linalg.norm(np.diff(track, axis=0), axis=2).mean() > 4
        assert flight.smear > 2 * flight_of("dense", seed).smear

    def test_a_formation_is_evenly_spaced(self, seed):
        nearest = gaps(centres(boxes_of("formation-shapes", seed))).min(axis=1)
        assert nearest.std() < 0.3 * nearest.mean()

    def test_a_changing_formation_deforms_and_a_held_one_does_not(self, seed):
        def deformation(scene):
            """What is left of two seconds' motion after the best affine fit, in pixels."""
            before, after = map(flight_of(scene, seed).centres_at, (0, 2))
            basis = np.column_stack([before, np.ones(len(before))])
            return (basis @ np.linalg.lstsq(basis, after)[0] - after).std()

        assert deformation("formation-shapes") < 2 < 10 < deformation("formation-change")


@pytest.mark.parametrize("scene", SCENES)
def test_clips_are_smooth_and_start_with_the_still(scene):
    settings = SceneSettings(scene, drones=8, width=320, height=240, drone_size=(6, 16))
    clip = list(simulate_clip(3, 10, settings))
    assert len(clip) == 10
    assert np.array_equal(clip[0].pixels, simulate_still(3, settings).pixels)
    for before, after in itertools.pairwise(clip):
        assert np.array_equal(before.track_ids, after.track_ids)
        assert 0 < abs(after.boxes - before.boxes).max() < 10
        assert 0 < abs(after.pixels.astype(int) - before.pixels).mean() < 8


@pytest.mark.parametrize("scene", SCENES)
def test_a_long_flight_never_jumps_or_leaves_the_frame(scene):
    flight = flight_of(scene, 0)
    track = np.array([flight.centres_at(index / 25) for index in range(500)])
    assert (track > 0).all() and (track < [720, 540]).all()
    assert abs(np.diff(track, n=2, axis=0)).max() < 4


def test_a_clip_is_made_as_it_is_read():
    assert next(simulate_clip(0, 10**12)).pixels.any()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"scene": "parade"}, "choose from formation-change"),
        ({"background": ""}, "choose from sky"),
        ({"drones": -1}, "number of drones"),
        ({"drones": 10**6}, "number of drones"),
        ({"drones": 2.5}, "number of drones"),
        ({"drones": True}, "number of drones"),
        ({"width": 0}, "width"),
        ({"height": 10**5}, "height"),
        ({"drone_size": (30, 3)}, "smaller first"),
        ({"drone_size": (0, 3)}, "drone size"),
        ({"drone_size": (3, float("nan"))}, "drone size"),
        ({"drone_size": 5}, "drone size"),
        ({"drone_size": (3, 100), "width": 64}, "2 to 64"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        SceneSettings(**settings)


@pytest.mark.parametrize(("seed", "frames"), [(-1, 1), (0.5, 1), (0, 0)])
def test_a_bad_seed_or_length_is_refused_before_the_first_frame(seed, frames):
    with pytest.raises(InputError):
        simulate_clip(seed, frames)
