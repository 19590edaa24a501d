import json
import logging
import sys

import av
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import spots, write_coco

from dronedet_core import Detector
from dronedet_core.cli import main
from dronedet_core.models.presets import PRESETS

SHIPPED = "rt-detr-nano-sky"


@pytest.fixture
def dronedet(monkeypatch, capsys, tmp_path):
    """Run a command in `tmp_path`; returns its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["dronedet", *line.split()])
        monkeypatch.setattr(logging.getLogger("dronedet_core"), "handlers", [])
        with pytest.raises(SystemExit) as ended:
            main()
        out, messages = capsys.readouterr()
        code = ended.value.code
        return (1, out, messages + code) if isinstance(code, str) else (code, out, messages)

    return run


def test_simulate_predict_and_eval_agree_with_plain_pycocotools(dronedet, tmp_path):
    assert dronedet("simulate --out scenes --frames 3 --seed 4")[0] == 0
    assert dronedet(f"predict {SHIPPED} scenes/images --out found.json")[0] == 0
    rows = json.loads((tmp_path / "found.json").read_text())
    assert set(rows[0]) == {"file_name", "category_id", "category_name", "bbox", "score", "query"}
    assert 0.001 <= min(row["score"] for row in rows) < 0.1

    truth = COCO(tmp_path / "scenes/labels.json")
    ids = {image["file_name"]: id for id, image in truth.imgs.items()}
    results = truth.loadRes([row | {"image_id": ids[f"images/{row['file_name']}"]} for row in rows])
    evaluation = COCOeval(truth, results, "bbox")
    evaluation.params.maxDets = [300]
    evaluation.evaluate()
    evaluation.accumulate()
    expected = evaluation.eval["precision"][:, :, 0, 0].mean()
    assert expected > 0.2

    dronedet("--help")  # drops what pycocotools printed
    for source in (SHIPPED, "found.json"):
        scores = json.loads(dronedet(f"eval {source} scenes --json")[1])
        assert scores["AP"] == pytest.approx(expected, abs=1e-3)
    assert "3 simulated images" in dronedet("eval found.json scenes")[1]


def test_train_takes_settings_and_predict_uses_the_datas_own_ids(dronedet, tmp_path):
    write_coco(tmp_path / "data")
    status, _, messages = dronedet(
        "train data/train.json --model rt-detr-nano --out run --minutes 0.01 "
        "--set decoder.layers=1 --set encoder.fusion=edf-fam --set recipe.size=64"
    )
    assert status == 0
    assert "64-px crops at scale 1" in messages
    config = Detector.load(tmp_path / "run").header.config
    assert (config.decoder.layers, config.encoder.fusion) == (1, "edf-fam")
    dronedet("predict run data/images/0.png --out found.json --threshold 0")
    row = json.loads((tmp_path / "found.json").read_text())[0]
    assert (row["file_name"], row["category_id"], row["category_name"]) == ("0.png", 7, "spot")


def test_an_image_gets_the_same_rows_alone_and_among_images_of_other_sizes(dronedet, tmp_path):
    (tmp_path / "mixed").mkdir()
    for name, size in {"a": (320, 64), "b": (96, 128), "c": (64, 256)}.items():
        Image.fromarray(spots(0, *size)[0]).save(tmp_path / f"mixed/{name}.png")
    dronedet("predict gm-detr-nano-sky mixed --out all.json")
    dronedet("predict gm-detr-nano-sky mixed/b.png --out one.json")
    among, alone = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("all", "one"))
    assert len(alone) > 3
    assert [row for row in among if row["file_name"] == "b.png"] == alone


def test_a_bad_image_is_named_and_the_rest_are_processed(dronedet, tmp_path):
    write_coco(tmp_path, 2)
    (tmp_path / "images/0.png").write_text("not a picture")
    status, _, messages = dronedet(f"predict {SHIPPED} images --out found.json --threshold 0")
    assert status == 1
    assert "0.png is not a PNG" in messages
    before = (tmp_path / "found.json").read_text()
    assert {row["file_name"] for row in json.loads(before)} == {"1.png"}
    assert dronedet(f"predict {SHIPPED} images/0.png --out found.json")[0] == 1
    assert (tmp_path / "found.json").read_text() == before


@pytest.mark.parametrize(
    ("content", "replaced"),
    [
        ("[]", True),
        ('[{"bbox": [1, 2, 3, 4], "score": 1}]', True),
        ('["a.png"]', False),
        ('[{"a": {"score": 1}}]', False),
    ],
)
def test_predict_replaces_results_and_nothing_else(dronedet, tmp_path, content, replaced):
    write_coco(tmp_path, 1)
    (tmp_path / "out.json").write_text(content)
    dronedet(f"predict {SHIPPED} images --out out.json")
    assert ((tmp_path / "out.json").read_text() != content) == replaced


def test_predict_spares_another_file_with_the_name_of_its_partial_results(dronedet, tmp_path):
    labels = write_coco(tmp_path, 1, "out.partial.json")
    before = labels.read_bytes()
    assert dronedet(f"predict {SHIPPED} images --out out.json")[0] == 1
    assert labels.read_bytes() == before


def test_ctrl_c_keeps_the_results_so_far(dronedet, tmp_path, monkeypatch):
    write_coco(tmp_path, 3)
    predict = Detector.predict

    def interrupted(self, path, threshold):
        if path.name == "2.png":
            raise KeyboardInterrupt
        return predict(self, path, threshold)

    monkeypatch.setattr(Detector, "predict", interrupted)
    assert dronedet(f"predict {SHIPPED} images --out found.json --threshold 0")[0] == 130
    assert not (tmp_path / "found.json").exists()
    rows = json.loads((tmp_path / "found.partial.json").read_text())
    assert {row["file_name"] for row in rows} == {"0.png", "1.png"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"predict {SHIPPED} images --out train.json", "something other than results"),
        (f"predict {SHIPPED} images --out found.txt", "must end in .json"),
        (f"predict {SHIPPED} images --out found.json --device tpu", "no device 'tpu'"),
        (f"eval {SHIPPED} train.json", "(drone) are not the data's (spot)"),
        ("eval train.json train.json", "not a COCO results list"),
        ("train absent.json --out run", "absent.json does not exist"),
        ("train images/0.png --out run", "not valid JSON"),
        ("train train.json --out run --model yolo", "choose from rt-detr"),
        ("train train.json --out run --set rate", "KEY=VALUE"),
        ("train train.json --out run --set recipe.rate=fast", "recipe.rate"),
        ("train train.json --out run --set encoder.repvgg_blocks=9", "would change nothing"),
        ("simulate --out images", "not empty"),
        ("simulate --out scenes --scene parade", "dense"),
    ],
)
def test_a_mistake_gets_one_sentence_and_costs_nothing(dronedet, tmp_path, line, message):
    write_coco(tmp_path, 2)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    status, out, messages = dronedet(line)
    assert (status, out, messages.count("\n")) == (1, "", 0)
    assert message in messages
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_models_lists_presets_and_weights(dronedet):
    listing = json.loads(dronedet("models --json")[1])
    assert [preset["name"] for preset in listing["presets"]] == list(PRESETS)
    assert listing["presets"][0]["parameters"] == Detector.create("rt-detr", ["a"]).parameter_count
    assert {"name": SHIPPED, "preset": "rt-detr-nano", "classes": ["drone"]} in listing["weights"]


def test_a_simulated_clip_has_a_video_and_steady_tracks(dronedet, tmp_path):
    assert dronedet("simulate --out clip --clip --frames 4 --drones 5")[0] == 0
    with av.open(str(tmp_path / "clip/clip.mp4")) as video:
        assert [(frame.width, frame.height) for frame in video.decode()] == [(720, 540)] * 4
    rows = json.loads((tmp_path / "clip/labels.json").read_text())["annotations"]
    assert (len(rows), len({row["track_id"] for row in rows})) == (20, 5)
