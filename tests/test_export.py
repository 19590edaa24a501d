"""ONNX Runtime, which shares no code with PyTorch, must find what `predict` finds."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment

from dronedet_core import Detector
from dronedet_core.data.dataset import Category
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.inference import onnx_graph
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_core.inference.export import export_onnx
from dronedet_core.models.build import build_model
from dronedet_core.models.presets import PRESETS

DOCS = Path(__file__).parent.parent / "docs/export.md"
SHALLOW = {"decoder.layers": 1, "queries.count": 20}
# Narrow models with the query schemes and the preprocessing of the paper sizes.
PAPER_PARTS = {
    "drone-detr": (
        {"queries": PRESETS["rt-detr"].queries, "encoder.window": None, "neck.finest_stride": 8},
        {"size": 96},
    ),
    "salience-detr": (
        {"queries": PRESETS["salience-detr"].queries, "encoder.layer_shares": (1,)},
        {"size": 160, "keep_shape": True, "imagenet_statistics": True, "grey": True},
    ),
}


def assert_same_detections(path, detector, pixels, threshold):
    found = detector.predict(pixels, threshold, tile=False)
    boxes, scores, labels, _ = onnxruntime.InferenceSession(path).run(None, {"image": pixels})
    assert (np.diff(scores) <= 0).all()
    assert (scores >= threshold).sum() == len(found) > 0
    # Rows whose scores tie to rounding may swap places.
    _, order = linear_sum_assignment(np.abs(found.boxes[:, None] - boxes[: len(found)]).sum(2))
    # Rounding decides which of two tied background tokens is a query, and weak queries heed those.
    slack = np.where(found.scores >= 0.25, 1, 5)
    np.testing.assert_array_less(np.abs(boxes[order] - found.boxes).max(1), 0.02 * slack)
    np.testing.assert_array_less(np.abs(scores[order] - found.scores), 1e-3 * slack)
    np.testing.assert_array_equal(labels[order], found.labels)


def assert_plain_graph(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert not {node.op_type for node in model.graph.node} & {"Loop", "Scan", "If"}
    assert {node.domain for node in model.graph.node} == {""}
    assert b"dronedet_core" not in path.read_bytes()  # no stack traces, so no paths


@torch.no_grad()
def stirred(model):
    """Heads that start at zero would hide whatever feeds them."""
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(std=0.2 * parameter[0].numel() ** -0.5)  # more would be chaotic
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1
    model.train()(torch.rand(2, 3, 128, 128))  # with no statistics, all tokens would nearly tie
    return model


@pytest.mark.parametrize("name", shipped_weights())
def test_shipped_weights_find_the_same_drones_in_real_frames(name, real_swarm, tmp_path):
    detector = Detector.load(name, "cpu")
    export_onnx(detector, tmp_path / "model.onnx", (640, 512))
    assert_plain_graph(tmp_path / "model.onnx")
    for frame in sorted(real_swarm.parent.glob("*.png"))[:2]:
        pixels = np.asarray(Image.open(frame).convert("RGB"))
        assert_same_detections(tmp_path / "model.onnx", detector, pixels, 0.1)


@pytest.mark.parametrize("preset", PAPER_PARTS)
def test_paper_size_parts_and_resizing_of_a_colour_frame(preset, tmp_path):
    parts, preprocessing = PAPER_PARTS[preset]
    config = PRESETS[f"{preset}-nano"].changed(parts).changed(SHALLOW)
    header = Detector.create("rt-detr-nano", ["bird", "kite", "drone"]).header
    header = header.changed({"config": config, "preprocessing": preprocessing})
    torch.manual_seed(0)
    detector = Detector(stirred(build_model(config, 3)), header)
    pixels = np.random.default_rng(0).integers(256, size=(111, 141, 3), dtype=np.uint8)
    before = detector.predict(pixels, 0)
    export_onnx(detector, tmp_path / "model.onnx", (141, 111))
    assert_plain_graph(tmp_path / "model.onnx")
    assert_same_detections(tmp_path / "model.onnx", detector, pixels, 0)
    np.testing.assert_array_equal(detector.predict(pixels, 0).boxes, before.boxes)


def test_the_documented_lines_print_what_predict_finds(dronedet, tmp_path, capsys):
    detector = Detector.load("rt-detr-nano-sky", "cpu")
    classes = [Category(id=7, name='дрон "x"')]
    detector.header = detector.header.changed(
        {"classes": classes, "preprocessing.frame_size": (330, 250)}
    )
    detector.save(tmp_path / "mine.safetensors")
    Image.fromarray(simulate_still(1, SceneSettings(width=330, height=250)).pixels).save(
        "frame.png"
    )

    status, out, messages = dronedet("export mine.safetensors --out model.onnx")
    assert (status, out, messages) == (0, "", "Wrote model.onnx, for frames of 330×250.\n")
    assert len(list(tmp_path.iterdir())) == 3  # no weights or scratch beside it

    names = {}
    exec(re.search(r"```python\n(.*?)```", DOCS.read_text("utf-8"), re.S)[1], names)
    rows = [line.rsplit(" ", 5) for line in capsys.readouterr().out.splitlines()]
    found = detector.predict("frame.png")
    assert len(found) and [row[0] for row in rows] == found.names
    printed = np.array([row[1:] for row in rows], float)
    np.testing.assert_allclose(printed, np.c_[found.scores, found.boxes], atol=0.01)
    np.testing.assert_array_equal(names["queries"][: len(found)], found.queries)
    assert {key: json.loads(value) for key, value in names["metadata"].items()} == {
        "preset": "rt-detr-nano",
        "untrained": False,
        "size": [330, 250],
        "polarity": "white-hot",
        "classes": [{"id": 7, "name": 'дрон "x"'}],
        "threshold": detector.threshold,
        "preprocessing": detector.header.preprocessing.model_dump(mode="json"),
    }


@pytest.fixture
def untraced(monkeypatch):
    """Skip the seconds of tracing, where only the file around the graph matters."""
    monkeypatch.setattr(onnx_graph, "trace_graph", lambda *_: onnx.ModelProto(ir_version=10))


def test_a_preset_is_marked_untrained_and_an_export_may_be_replaced(dronedet, untraced):
    assert dronedet("export rt-detr-nano-sky --out model.onnx")[0] == 0
    status, _, messages = dronedet("export rt-detr-nano --out model.onnx --size 1920 1080")
    assert status == 0 and "untrained" in messages and "--no-tile" in messages
    model = onnx.load("model.onnx")
    assert {entry.key: entry.value for entry in model.metadata_props}["untrained"] == "true"
    assert model.doc_string.startswith("UNTRAINED")


def test_a_failed_export_leaves_the_earlier_one(dronedet, untraced, monkeypatch, tmp_path):
    dronedet("export rt-detr-nano-sky --out model.onnx")
    earlier = Path("model.onnx").read_bytes()

    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(onnx_graph, "trace_graph", run_out_of_memory)
    assert dronedet("export rt-detr-nano --out model.onnx")[0] == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rt-detr-nano-sky --out theirs.onnx", "not an export of dronedet"),
        ("rt-detr-nano-sky --out model.safetensors", "must end in .onnx"),
        ("rt-detr-nano-sky --out model.onnx --size 0 512", "1 to 8192"),
        ("rt-detr-nano-sky --out model.onnx --size 8000 8000", "smaller size"),
        ("rt-detr-nano:nothing --out model.onnx", "has no row"),
        ("nothing --out model.onnx", "is not a file"),
    ],
)
def test_bad_requests_are_refused_and_change_nothing(dronedet, tmp_path, arguments, cause):
    theirs = onnx.ModelProto(ir_version=10, producer_name="pytorch").SerializeToString()
    Path("theirs.onnx").write_bytes(theirs)
    status, _, messages = dronedet(f"export {arguments}")
    assert status == 1 and cause in messages
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [theirs]


def test_without_the_extra_it_says_how_to_install_it(dronedet, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    status, _, messages = dronedet("export rt-detr-nano-sky --out model.onnx")
    assert status == 1 and 'pip install -e ".[onnx]"' in messages


def test_a_checkpoint_that_learned_from_black_hot_frames_is_exported_for_them(tmp_path):
    detector = Detector.load("rt-detr-nano-sky", "cpu")
    detector.header = detector.header.changed({"training": {"polarity": "black-hot"}})
    export_onnx(detector, tmp_path / "model.onnx", (160, 128))
    scene = simulate_still(1, SceneSettings("dense", "sky", 4, 160, 128, (8, 14))).pixels
    found, black_hot = detector.predict(scene), np.dstack([255 - scene] * 3)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    boxes = session.run(["boxes"], {"image": black_hot})[0]
    assert len(found) and np.allclose(boxes[: len(found)], found.boxes, atol=0.05)
