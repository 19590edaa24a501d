import json

import av
import pytest
from scenes import write_coco

from dronedet_core import Detector
from dronedet_core.models.presets import PRESETS

SHIPPED = "rt-detr-nano-sky"


def test_train_out_of_memory_names_a_cure_that_works(dronedet, monkeypatch, tmp_path):
    import torch

    write_coco(tmp_path / "data")
    line = "train data/train.json --out run --steps 2 --set recipe.size=64 --window 0 200"
    with monkeypatch.context() as patch:
        patch.setattr("dronedet_core.models.detr.DETR.forward", lambda *_: torch.empty(2**60))
        status, _, messages = dronedet(line)
    assert status == 1
    assert "out of memory" in messages
    assert "--accumulate" in messages
    assert "in 2 parts" in dronedet(f"{line} --accumulate 2")[2]
    assert Detector.load(tmp_path / "run").header.training["window"] == [0, 200]
    status, _, messages = dronedet("train data/train.json --out run --resume")
    assert (status, "already finished" in messages) == (0, True)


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


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"predict {SHIPPED} images --out found.json --device tpu", "no device 'tpu'"),
        ("train absent.json --out run", "absent.json does not exist"),
        ("train images/0.png --out run", "no label file of a known format"),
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
