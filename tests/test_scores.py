import json

import numpy as np
import pytest
from scenes import write_coco

from dronedet_core.analysis.matching import best_threshold, match
from dronedet_core.analysis.scores import score, score_table
from dronedet_core.data.dataset import Category, Dataset, Frame, Objects, check_classes
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.results import read_results


def classes(*names):
    return tuple(Category(id=id, name=name) for id, name in enumerate(names))


def truth(boxes, names=("drone",), crowds=()):
    objects, crowd = (Objects.of(each, [0] * len(each)) for each in (boxes, crowds))
    return Dataset("made up", classes(*names), (Frame(0, "a.png", 999, 999, None, objects, crowd),))


def found(boxes, scores=None, names=("drone",), label=0):
    boxes = np.array(boxes, float).reshape(-1, 4)
    scores = np.full(len(boxes), 0.9) if scores is None else np.array(scores)
    return Detections(
        boxes, scores, np.full(len(boxes), label), np.arange(len(boxes)), classes(*names)
    )


def squares(*sides):
    return [[100 * at, 0, 100 * at + side, side] for at, side in enumerate(sides)]


def test_the_published_coco_example(real_data):
    folder = real_data / "formats/cocoeval"
    dataset = open_dataset(folder / "instances_val2014_100.json")
    scores = score(
        read_results(folder / "instances_val2014_fakebbox100_results.json", dataset), dataset
    )
    expected = {"AP": 0.5045806987, "AP50": 0.6969727247, "AP75": 0.5729816670}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_150_perfect_boxes_score_one():
    boxes = squares(*[8] * 150)
    assert score([found(boxes)], truth(boxes))["AP"] == pytest.approx(1)


def test_nothing_found_is_zero_and_nothing_to_find_is_undefined():
    dataset = truth(squares(8))
    scores = score([found([])], dataset)
    assert (scores["AP"], scores["AP_small"], scores["AP_large"]) == (0, 0, None)
    assert "n/a" in score_table(scores, dataset)
    assert score([found(squares(8))], truth([]))["AP"] is None


@pytest.mark.parametrize(
    ("side", "bins"),
    [
        (9, {"small", "ir_small"}),
        (10, {"small", "ir_medium"}),
        (16, {"small", "ir_medium"}),
        (17, {"small", "ir_large"}),
        (40, {"medium", "ir_large"}),
        (97, {"large", "ir_large"}),
    ],
)
def test_size_bins(side, bins):
    scores = score([found(squares(side))], truth(squares(side)))
    assert {name[3:] for name, value in scores.items() if name[:3] == "AP_" and value} == bins


def test_classes_meet_by_name_whatever_their_order_and_spelling():
    dataset = truth(squares(8), ["other-vehicle", "car"])
    assert score([found(squares(8), None, ["Car", "OtherVehicle"], 1)], dataset)["AP"] > 0.999
    assert score([found(squares(8), None, ["Car", "OtherVehicle"], 0)], dataset)["AP"] == 0


def test_classes_that_do_not_meet_are_named(caplog):
    dataset = truth(squares(8), ["drone", "bird", "kite"])
    check_classes(classes("\uff24rone", "bird"), dataset)
    assert not caplog.text, "the data has no kite to miss"
    check_classes(classes("uav", "bird"), dataset)
    assert "drone will score 0: not among the detector's classes (uav, bird)" in caplog.text
    assert "Detections of uav are not scored" in caplog.text
    with pytest.raises(InputError, match=r"\(uav\) are not the data's \(drone, bird, kite\)"):
        check_classes(classes("uav"), dataset)


def test_a_five_pixel_box_two_pixels_off_is_found_by_its_centre_only():
    dataset, near = truth([[10, 10, 15, 15]]), found([[12, 10, 17, 15]])
    assert match(near, dataset.frames[0], dataset.classes, "iou").missed.tolist() == [True]
    assert match(near, dataset.frames[0], dataset.classes, "centre").missed.tolist() == [False]


def test_duplicates_are_false_and_detections_in_a_crowd_are_neither():
    dataset = truth(squares(20, 20), crowds=[[500, 500, 600, 600]])
    detections = found([[0, 0, 20, 20], [1, 0, 21, 20], [510, 510, 520, 520]], [0.5, 0.9, 0.7])
    matches = match(detections, dataset.frames[0], dataset.classes)
    assert matches.found.tolist() == [False, True, False]
    assert matches.false.tolist() == [True, False, False]
    assert matches.missed.tolist() == [False, True]


def test_the_best_threshold_lies_midway_between_hits_and_false_alarms():
    detections = found(squares(9, 9, 9, 9), [0.9, 0.6, 0.2, 0.1])
    assert best_threshold([detections], truth(squares(9, 9))) == pytest.approx(0.4, abs=0.011)
    assert best_threshold([found([])], truth(squares(9))) is None


@pytest.mark.parametrize("name", ["1.png", "images/1.png", "C:\\data\\images\\1.png"])
def test_results_find_their_image_by_the_tail_of_its_path(tmp_path, name):
    dataset = open_dataset(write_coco(tmp_path, 3))
    row = {"file_name": name, "category_id": 7, "bbox": [1, 2, 3, 4], "score": 0.5}
    (tmp_path / "found.json").write_text(json.dumps([row]))
    detections = read_results(tmp_path / "found.json", dataset)
    assert [each.boxes.tolist() for each in detections] == [[], [[1, 2, 4, 6]], []]
    (tmp_path / "found.json").write_text(json.dumps([row | {"file_name": "9.png"}]))
    with pytest.raises(InputError, match=r"'9\.png', which is not in"):
        read_results(tmp_path / "found.json", dataset)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["other/1.png"], "is not in"), (["a/images/1.png", "b/images/1.png"], "one such")],
)
def test_results_for_a_namesake_in_another_folder_are_refused(tmp_path, names, message):
    row = {"category_id": 7, "bbox": [1, 2, 3, 4], "score": 0.5}
    (tmp_path / "found.json").write_text(json.dumps([row | {"file_name": name} for name in names]))
    with pytest.raises(InputError, match=message):
        read_results(tmp_path / "found.json", open_dataset(write_coco(tmp_path, 3)))
