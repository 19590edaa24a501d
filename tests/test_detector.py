from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from two_drones import two_drones

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.data.images import read_image
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_core.inference.devices import has_native_bf16, pick_device
from dronedet_core.models.presets import PRESETS


@pytest.fixture(scope="module", params=[name for name in shipped_weights() if name.endswith("sky")])
def shipped(request):
    return Detector.load(request.param, "cpu")


def clear_sky(width=333, height=217, size=(12, 20), drones=8):
    settings = SceneSettings("formation-shapes", "sky", drones, width, height, size)
    return as_frame(simulate_still(3, settings))


def assert_same(first, second):
    for field in ("boxes", "scores", "labels", "queries"):
        assert np.array_equal(getattr(first, field), getattr(second, field))


def inside(points, boxes):
    """(points, boxes): whether each point lies in each box."""
    return ((boxes[:, :2] <= points[:, None]) & (points[:, None] <= boxes[:, 2:])).all(2)


def test_each_small_preset_ships_weights_of_at_most_3_mb(shipped):
    small = [name for name, config in PRESETS.items() if config.any_size]
    assert {f"{name}-{kind}" for name in small for kind in ("sky", "ground")} == {
        *shipped_weights()
    }
    assert shipped.header.config == PRESETS[shipped.header.preset]
    assert max(path.stat().st_size for path in shipped_weights().values()) <= 3_000_000


@pytest.mark.parametrize(
    ("width", "height", "scale"), [(333, 217, 1), (201, 517, 1), (801, 603, 0.5)]
)
def test_boxes_queries_and_attention_lie_on_the_objects(shipped, width, height, scale):
    detector = Detector(shipped.model, shipped.header.changed({"preprocessing.scale": scale}))
    frame = clear_sky(width, height, (12 / scale, 20 / scale))
    trace = detector.trace(frame.read())
    matches = match(trace.detections, frame, CLASSES)
    assert matches.missed.sum() <= 1
    assert matches.false.sum() <= 1

    queries, boxes = trace.detections.queries[matches.found], frame.objects.boxes
    assert inside(trace.query_points[queries], boxes).any(1).all()
    first = trace.layers[0]
    looked = np.median(first.points[queries].reshape(len(queries), -1, 2), axis=1)
    assert inside(looked, boxes).any(1).all()
    assert np.allclose(first.weights.sum((2, 3)), 1, atol=1e-5)
    finest = trace.token_scores[0]
    row, column = np.unravel_index(finest.values.argmax(), finest.values.shape)
    assert inside((np.array([[column, row]]) + 0.5) * finest.cell_size, boxes).any()


@pytest.mark.parametrize("name", ["salience-detr-nano-sky", "gm-detr-nano-sky"])
@pytest.mark.parametrize(("width", "height", "scale"), [(333, 217, 1), (603, 801, 0.5)])
def test_the_first_kept_tokens_lie_on_the_objects(name, width, height, scale):
    loaded = Detector.load(name, "cpu")
    detector = Detector(loaded.model, loaded.header.changed({"preprocessing.scale": scale}))
    frame = clear_sky(width, height, (14 / scale, 22 / scale))
    trace, boxes = detector.trace(frame.read()), frame.objects.boxes
    tokens = trace.filtered
    assert inside(tokens.points[: len(boxes)], boxes).any(1).mean() > 0.8
    assert inside(tokens.points[tokens.layers_survived == len(tokens.samples)], boxes).any(0).all()
    if name.startswith("gm"):
        on_objects = inside(tokens.points, boxes).any(1)
        assert inside(tokens.foci[on_objects], boxes).any(1).mean() > 0.9
        assert inside(tokens.points[on_objects], tokens.boxes[on_objects]).diagonal().mean() > 0.8
        assert 0.05 < tokens.centre[on_objects].mean() < 0.6
        shares = trace.layers[-1].memory_attention
        assert shares.shape == (len(trace.query_points), 2)
        assert 0 < shares.min() < shares.sum(1).max() <= 1 + 1e-5


def test_the_query_count_of_a_nano_checkpoint_can_be_swept(shipped):
    pixels = clear_sky(640, 512).read()
    for count in (10, 600):
        assert len(shipped.changed({"queries.count": count}).trace(pixels).query_points) == count
    usual = 150 if shipped.header.preset == "fast-detr" else 300
    assert len(shipped.trace(pixels).query_points) == usual
    with pytest.raises(InputError, match="needs other weights"):
        shipped.changed({"decoder.layers": 5})


def test_shipped_weights_find_a_real_swarm_that_they_never_saw(shipped, real_swarm):
    dataset = open_dataset(real_swarm)
    matches = [
        match(shipped.predict(f.read()), f, dataset.classes, "centre") for f in dataset.frames
    ]
    assert np.concatenate([each.missed for each in matches]).mean() < 0.2
    assert np.concatenate([each.false for each in matches]).mean() < 0.2


def test_a_mosaic_of_real_frames_gives_what_the_frames_do_alone(shipped, real_swarm):
    frames = [frame.read()[..., 0] for frame in open_dataset(real_swarm).frames]
    mosaic = np.block([frames[:2], frames[2:]])
    shifts = np.tile([[0, 0], [640, 0], [0, 512], [640, 512]], 2)
    alone = [shipped.predict(f).boxes + shift for f, shift in zip(frames, shifts, strict=True)]
    trace = shipped.trace(mosaic)
    assert len(trace.tiles) > 1
    for expected in (np.concatenate(alone), shipped.predict(mosaic, tile=False).boxes):
        gaps = np.abs(trace.detections.boxes[:, None] - expected).max(2)
        assert (gaps.min(0) < 3).mean() > 0.95
        assert len(gaps) == pytest.approx(len(expected), rel=0.03)


@pytest.mark.parametrize("size", [(32, 32), (333, 517), (64, 128), (128, 64), (7350, 150)])
def test_boxes_land_on_the_objects_in_an_image_of_any_shape(size):
    centres = np.linspace(np.subtract(size, 14), (14, 14), max(size) // 60 + 1).astype(int)
    found = Detector.load("rt-detr-nano-sky", "cpu").predict(two_drones(*size, centres))
    on = inside((found.boxes[:, :2] + found.boxes[:, 2:]) / 2, np.c_[centres - 3, centres + 3])
    assert (on.sum(0) == 1).all()
    assert on.any(1).all()


def test_a_model_with_more_queries_than_tokens_runs():
    detector = Detector.create("rt-detr", ["drone"], "cpu")
    detector.header = detector.header.changed({"preprocessing.size": 64})
    assert 0 < len(detector.predict(two_drones(32, 32, [(14, 14)]), 0)) < 300


def test_a_tiled_trace_reads_like_a_whole_one(shipped):
    frame = clear_sky(601, 417, drones=20)
    tiled, whole = (shipped.trace(frame.read(), tile=tile) for tile in (True, False))
    assert (len(tiled.tiles), whole.tiles.tolist()) == (4, [[0, 0, 601, 417]])
    gaps = np.abs(tiled.detections.boxes[:, None] - whole.detections.boxes).max(2)
    assert abs(len(tiled.detections) - len(whole.detections)) <= 1
    assert np.median(gaps.min(0)) < 0.5
    queries = tiled.detections.queries
    assert inside(tiled.query_points[queries], frame.objects.boxes).any(1).mean() > 0.9
    assert inside(tiled.query_points, tiled.tiles)[queries, tiled.query_tiles[queries]].all()
    assert len(tiled.proposals.detections(0.3)) <= len(whole.proposals.detections(0.3)) + 1
    stitched = tiled.token_scores[0].values
    plain = whole.token_scores[0].values[: len(stitched), : stitched.shape[1]]
    assert np.corrcoef(stitched.ravel(), plain.ravel()).min() > 0.95
    if tokens := tiled.filtered:
        assert len(np.unique(np.c_[tokens.points, tokens.levels], axis=0)) == len(tokens.points)
        for layer, samples in enumerate(tokens.samples):
            assert np.array_equal(samples.tokens, np.flatnonzero(tokens.layers_survived > layer))


def test_a_trace_keeps_a_bounded_number_of_the_encoders_points(monkeypatch):
    monkeypatch.setattr("dronedet_core.inference.readout.MOST_ENCODER_POINTS", 20_000)
    frame = clear_sky(601, 417)
    tokens = Detector.load("gm-detr-nano-sky", "cpu").trace(frame.read(), tile=True).filtered
    assert sum(layer.weights.size for layer in tokens.samples) == pytest.approx(20_000, rel=0.01)
    assert inside(tokens.points[tokens.samples[-1].tokens], frame.objects.boxes).any(0).all()


def test_queries_grow_with_the_image_and_running_out_of_them_is_said_once(caplog):
    detector = Detector.load("rt-detr-nano-sky", "cpu")
    cell = np.full((40, 40), 60, np.uint8)
    cell[9:12, 5:16] = cell[8:14, 9:12] = 220
    assert len(detector.predict(np.tile(cell, (20, 20)))) == 400
    assert not caplog.text
    for _ in range(2):
        assert len(detector.predict(np.tile(cell[:24, :24], (21, 26)))) == 300
    assert caplog.text.count("at most 300 objects") == 1


def test_black_hot_frames_are_read_on_request(shipped):
    pixels = clear_sky().read()
    expected = shipped.predict(pixels)
    assert len(expected)
    assert_same(shipped.predict(255 - pixels, polarity="black-hot"), expected)
    assert_same(shipped.trace(255 - pixels, polarity="black-hot").detections, expected)


def test_a_window_sets_the_raw_values_that_the_model_sees():
    detector, pixels = Detector.load("rt-detr-nano-sky", "cpu"), clear_sky().read()
    raw = 7000 + 4 * pixels.astype(np.uint16)
    assert_same(detector.predict(raw, window=(7000, 8020)), detector.predict(pixels))


def test_a_sideways_jpeg_is_predicted_upright_as_it_is_shown_and_trained_on(tmp_path):
    detector, frame = Detector.load("rt-detr-nano-sky", "cpu"), clear_sky()
    exif, path = Image.Exif(), tmp_path / "frame.jpg"
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(frame.read()[..., 0])).save(path, exif=exif, quality=98)
    trace = detector.trace(path)
    assert np.array_equal(trace.pixels, read_image(path))
    (tmp_path / "frame.txt").write_text("0 0.5 0.5 0.1 0.1")
    (trained_on,) = open_dataset(tmp_path, "train").frames
    assert np.array_equal(trained_on.read(), trace.pixels)
    assert trained_on.objects.boxes[0, :2] == pytest.approx((0.45 * 333, 0.45 * 217))
    assert match(trace.detections, frame, CLASSES).missed.sum() <= 1
    with Image.open(path) as image:
        assert_same(detector.predict(image), trace.detections)


@pytest.mark.parametrize("tile", [False, True])
@pytest.mark.parametrize("name", PRESETS)
def test_a_trace_gives_exactly_what_predict_does_and_neither_changes_the_model(name, tile):
    detector = Detector.create(name, ["drone", "bird"], "cpu")
    if detector.header.preprocessing.size:
        detector.header = detector.header.changed({"preprocessing.size": 96})
    before = {key: value.clone() for key, value in detector.model.state_dict().items()}
    pixels = clear_sky(150, 101).read()
    found, trace = detector.predict(pixels, 0, tile=tile), detector.trace(pixels, 0, tile=tile)
    assert (len(trace.tiles) > 1) == tile
    assert len(found) == len(set(found.queries)) > 0
    assert_same(found, trace.detections)
    assert (found.boxes >= 0).all()
    assert (found.boxes <= [150, 101, 150, 101]).all()
    assert (np.diff(found.scores) <= 0).all()
    assert all(
        torch.equal(value, before[key]) for key, value in detector.model.state_dict().items()
    )
    assert (trace.filtered is not None) == name.startswith(("salience", "gm"))
    assert trace.memory_slots == (["drone", "bird", "background"] if "gm" in name else [])
    gates = [
        "P4 top-down",
        "P3 top-down",
        "P2 top-down",
        "P3 bottom-up",
        "P4 bottom-up",
        "P5 bottom-up",
    ]
    assert [gate.name for gate in trace.gates] == (gates if "drone" in name else [])


def test_a_path_an_array_and_a_pillow_image_agree_in_any_mode(shipped, tmp_path):
    pixels = clear_sky().read()[..., 0]
    expected = shipped.predict(pixels)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        image = Image.fromarray(pixels).convert(mode)
        image.save(tmp_path / "frame.png")
        assert_same(shipped.predict(image), expected)
        assert_same(shipped.predict(str(tmp_path / "frame.png")), expected)


@pytest.mark.parametrize("shape", [(1, 1), (32, 32), (64, 128), (15, 2000)])
def test_any_shape_of_blank_frame_holds_nothing(shipped, shape):
    assert len(shipped.predict(np.full(shape, 7000, np.uint16))) == 0


def test_a_grey_trained_model_says_once_that_its_input_is_not_grey(caplog):
    detector = Detector.load("rt-detr-nano-sky", "cpu")
    detector.predict(np.full((32, 32, 3), (89, 90, 85), np.uint8))
    assert not caplog.text
    for _ in range(2):
        detector.predict(np.full((32, 32, 3), (200, 90, 20), np.uint8))
    assert caplog.text.count("learned from grey images") == 1


def test_threads_that_share_a_detector_get_their_own_traces():
    detector = Detector.load("drone-detr-nano-sky", "cpu")
    images = [np.zeros((32 * count, 64), np.uint8) for count in (1, 2, 3, 4)] * 2
    with ThreadPoolExecutor(4) as pool:
        traces = list(pool.map(detector.trace, images))
    assert [[len(gate.values) for gate in trace.gates] for trace in traces] == [
        [len(image) // stride for stride in (16, 8, 4, 8, 16, 32)] for image in images
    ]


def test_the_default_threshold_is_the_checkpoints_own(shipped):
    pixels = clear_sky().read()
    assert_same(shipped.predict(pixels), shipped.predict(pixels, 0).above(shipped.threshold))
    with pytest.raises(InputError, match="between 0 and 1"):
        shipped.predict(pixels, 50)


def test_cuda_is_the_default_where_present_and_mps_never(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for present, expected in ((True, "cuda"), (False, "cpu")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda present=present: present)
        assert pick_device().type == expected
    assert pick_device("mps").type == "mps"
    with pytest.raises(InputError, match="no device 'cuda'"):
        pick_device("cuda")


@pytest.mark.parametrize(
    ("features", "native"), [({"avx2": True}, False), ({"amx_bf16": True}, True)]
)
def test_bf16_only_where_it_is_native(monkeypatch, features, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert has_native_bf16(torch.device("cpu")) is native
