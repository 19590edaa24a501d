import json
import subprocess
import sys

import numpy as np
import pytest
from clips import write_video
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import spots, write_coco

from dronedet_core import Detector

SHIPPED = "rt-detr-nano-sky"


@pytest.fixture
def perfect(tmp_path):
    """train.json, whose first annotation has id 0, and found.json, which finds everything."""
    path = write_coco(tmp_path, 2, categories=((7, "spot"), (9, "blot")))
    labels = json.loads(path.read_text())
    labels["annotations"][0]["id"] = 0
    path.write_text(json.dumps(labels))
    rows = [row | {"score": 0.9} for row in labels["annotations"]]
    (tmp_path / "found.json").write_text(json.dumps(rows))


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

    for path in (tmp_path / "scenes/images").iterdir():
        ImageOps.invert(Image.open(path)).save(path)
    scores = json.loads(dronedet(f"eval {SHIPPED} scenes --json --polarity black-hot")[1])
    assert scores["AP"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("protocol", "rule", "cap"),
    [
        ("infrared", "iou", 300),
        ("COCO", "iou", 100),
        ("visdrone", "iou", 500),
        ("center", "centre", None),
    ],
)
def test_each_protocol_names_its_rule_and_cap(dronedet, perfect, protocol, rule, cap):
    status, out, messages = dronedet(f"eval found.json train.json --protocol {protocol} --json")
    scores = json.loads(out)
    assert (status, scores["AP"], scores["AP_large"]) == (0, 1, None)
    assert (scores["rule"], scores["max_detections"]) == (rule, cap)
    assert (scores["classes"]["blot"]["objects"], scores["classes"]["blot"]["AP"]) == (2, 1)
    assert "7 = spot, 9 = blot" in messages
    table = dronedet(f"eval found.json train.json --protocol {protocol}")[1]
    assert (f"at most {cap} detections" if cap else "no detection cap") in table


def test_an_unreadable_image_is_named_and_the_rest_are_scored(dronedet, tmp_path, perfect):
    (tmp_path / "images/0.png").write_text("not a picture")
    status, out, messages = dronedet(f"eval {SHIPPED} train.json --class-agnostic --json")
    scores = json.loads(out)
    assert (status, scores["images"], scores["unread"]) == (1, 1, ["images/0.png"])
    assert (scores["class_agnostic"], scores["classes"]["any class"]["objects"]) == (True, 3)
    assert "0.png is not" in messages
    (tmp_path / "images/1.png").unlink()
    assert dronedet(f"eval {SHIPPED} train.json --class-agnostic")[:2] == (1, "")


def scores_of(dronedet, line):
    status, out, _ = dronedet(f"eval {line} --class-agnostic --json")
    assert status == 0
    return json.loads(out)


def test_the_test_split_is_scored_on_request(dronedet, tmp_path, perfect):
    write_coco(tmp_path, 1, "val.json", first_seed=5)
    write_coco(tmp_path, 3, "test.json", first_seed=6)
    assert scores_of(dronedet, f"{SHIPPED} . --split test")["images"] == 3


def same_names_in_each_split(folder):
    for seed, split in enumerate(("train", "valid")):
        labels = write_coco(folder / split, 1, "_annotations.coco.json", first_seed=seed)
        (folder / split / f"images/{seed}.png").rename(folder / split / "a.png")
        labels.write_text(labels.read_text().replace(f"images/{seed}.png", "a.png"))


def bordered(folder):
    pixels, boxes = spots(0, 640, 512, 9)
    for name in ("valimgr", "vallabelr"):
        (folder / name).mkdir(parents=True)
    Image.fromarray(np.pad(pixels, 100, constant_values=255)).save(folder / "valimgr/1.jpg")
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    template = f"<object><name>car</name><bndbox>{corners}</bndbox></object>"
    objects = "".join(template.format(*box) for box in boxes + 100)
    (folder / "vallabelr/1.xml").write_text(f"<annotation>{objects}</annotation>")


def videos(folder):
    for name in ("videos", "labels"):
        (folder / name).mkdir(parents=True)
    for clip in range(2):
        frames, boxes = zip(*(spots(2 * clip + n) for n in range(2)), strict=True)
        write_video(folder / f"videos/{clip}.mp4", np.array(frames))
        rows = [
            f"{number},{track},{x},{y},{right - x},{bottom - y},1,1,1\n"
            for number, own in enumerate(boxes, 1)
            for track, (x, y, right, bottom) in enumerate(own, 1)
        ]
        (folder / f"labels/{clip}.txt").write_text("".join(rows))


@pytest.mark.parametrize("write", [same_names_in_each_split, bordered, videos])
def test_predictions_for_a_sets_folder_score_as_the_checkpoint_does(dronedet, tmp_path, write):
    write(tmp_path / "set")
    assert dronedet(f"predict {SHIPPED} set --out found.json")[0] == 0
    saved, direct = (scores_of(dronedet, f"{each} set") for each in ("found.json", SHIPPED))
    assert saved["AP"] == pytest.approx(direct["AP"], abs=1e-6)
    assert saved["AP"] > 0, "two zeros would agree for no reason"


def test_a_checkpoints_polarity_is_the_default_and_its_window_is_named(dronedet, tmp_path, perfect):
    detector = Detector.load(SHIPPED)
    training = {"polarity": "black-hot", "window": [7000, 9000]}
    detector.header = detector.header.model_copy(update={"training": training})
    detector.save(tmp_path / "dark.safetensors")
    expected = scores_of(dronedet, f"{SHIPPED} train.json")
    assert scores_of(dronedet, "dark.safetensors train.json --polarity white-hot") == expected
    for path in (tmp_path / "images").iterdir():
        ImageOps.invert(Image.open(path)).save(path)
    assert scores_of(dronedet, "dark.safetensors train.json") == expected
    messages = dronedet("predict dark.safetensors images --out dark.json")[2]
    assert "read as black-hot" in messages
    assert "--window 7000 9000" in messages
    assert scores_of(dronedet, "dark.json train.json")["AP"] == pytest.approx(expected["AP"])


def test_split_window_and_tiling_reach_the_detector(dronedet, tmp_path, perfect, monkeypatch):
    write_coco(tmp_path, 1, "val.json", first_seed=5)
    predict, seen = Detector.predict, []

    def watched(self, pixels, threshold, tile):
        seen.append((pixels.max(), tile))
        return predict(self, pixels, threshold, tile=tile)

    monkeypatch.setattr(Detector, "predict", watched)
    dronedet(f"eval {SHIPPED} . --class-agnostic")
    dronedet(f"eval {SHIPPED} . --class-agnostic --split train --no-tile --window 0 200")
    assert seen == [(220, None), (255, False), (255, False)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SHIPPED} train.json", "(drone) are not the data's (spot, blot); to score boxes"),
        ("train.json train.json", "not a COCO results list"),
        ("absent.json train.json", "absent.json cannot be read"),
        ("found.json train.json --split test", "has no test split"),
        ("found.json sim --split test", "has no test split"),
        ("found.json train.json --protocol voc", "choose from infrared, coco"),
        ("found.json train.json --polarity black-hot", "cannot apply"),
    ],
)
def test_a_mistake_gets_one_sentence(dronedet, perfect, line, message):
    status, out, messages = dronedet(f"eval {line}")
    assert (status, out, messages.count("\n")) == (1, "", 0)
    assert message in messages


def test_scoring_a_file_needs_no_pytorch(tmp_path, perfect):
    code = "import sys; sys.modules['torch'] = None; from dronedet_core.cli import main; main()"
    command = [sys.executable, "-c", code, "eval", "found.json", "train.json", "--json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["AP"] == 1
