from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_core.inference.devices import has_native_bf16, pick_device
from dronedet_core.models.presets import PRESETS


@pytest.fixture(scope="module", params=shipped_weights())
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


def test_each_nano_preset_ships_weights_of_at_most_3_mb(shipped):
    assert {f"{name}-sky" for name in PRESETS if "nano" in name} <= set(shipped_weights())
    assert shipped.header.config == PRESETS[shipped.header.preset]
    assert shipped_weights()[shipped.name].stat().st_size <= 3_000_000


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
    assert len(shipped.trace(pixels).query_points) == 300
    with pytest.raises(InputError, match="needs other weights"):
        shipped.changed({"decoder.layers": 5})


def test_shipped_weights_find_a_real_swarm_that_they_never_saw(shipped, real_swarm):
    dataset = open_dataset(real_swarm)
    matches = [
        match(shipped.predict(f.read()), f, dataset.classes, "centre") for f in dataset.frames
    ]
    assert np.concatenate([each.missed for each in matches]).mean() < 0.2
    assert np.concatenate([each.false for each in matches]).mean() < 0.2


@pytest.mark.parametrize("name", PRESETS)
def test_a_trace_gives_exactly_what_predict_does_and_neither_changes_the_model(name):
    detector = Detector.create(name, ["drone", "bird"], "cpu")
    if detector.header.preprocessing.size:
        detector.header = detector.header.changed({"preprocessing.size": 96})
    before = {key: value.clone() for key, value in detector.model.state_dict().items()}
    pixels = clear_sky(150, 101).read()
    found, trace = detector.predict(pixels, 0), detector.trace(pixels, 0)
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
