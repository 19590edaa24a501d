import json
from dataclasses import replace

import numpy as np
import pytest
from made_up import dataset_of, found, frame

from dronedet_core.data.dataset import Category
from dronedet_core.errors import InputError
from dronedet_core.inference.result_rows import holds_results
from dronedet_core.inference.results import load_results
from dronedet_core.inference.results_writer import Origin, csv_writer, results_writer

ROW = {"category_id": 1, "bbox": [10, 20, 30, 40], "score": 0.5}


def data(*names, ids=(1,), format="coco", **more):
    """Frames of 200×100 pixels with ids from 1. Only the first has an object, where `ROW` is."""
    frames = (frame([[10, 20, 40, 60]][: id == 1], id=id, **more) for id in range(1, 9))
    named = (replace(f, name=n, width=200, height=100) for f, n in zip(frames, names, strict=False))
    classes = tuple(Category(id=id, name=f"kind {id}") for id in ids)
    return replace(dataset_of(named), classes=classes, format=format)


@pytest.fixture
def load(tmp_path):
    def run(dataset, *rows, **options):
        (tmp_path / "found.json").write_text(json.dumps([ROW | row for row in rows]))
        return load_results(tmp_path / "found.json", dataset, **options)

    return run


def counts(results):
    return [len(each) for each in results.detections]


@pytest.mark.parametrize(
    "row",
    [
        {"file_name": "007.png"},
        {"file_name": "images/007.jpg"},
        {"file_name": "C:\\data\\images\\007.png", "image_id": 1},
        {"image_id": 2},
        {"image_id": "2"},
        {"image_id": 7},
        {"image_id": "007"},
    ],
)
def test_a_row_finds_its_image_by_path_id_or_stem(load, row):
    results = load(data("images/a.png", "images/007.png", "images/70.png"), row)
    assert [each.boxes.tolist() for each in results.detections] == [[], [[10, 20, 40, 60]], []]


def test_stems_keep_their_dots_and_names_their_accents(load):
    dataset = data("a.rf.1.jpg", "a.rf.2.jpg", "e\u0301.png")
    assert counts(load(dataset, {"image_id": "a.rf.2"}, {"file_name": "\u00e9.png"})) == [0, 1, 1]


@pytest.mark.parametrize(("image_id", "how"), [(1, "ids"), (2, "stems")])
def test_numbers_that_are_both_ids_and_stems_go_where_their_boxes_fit(load, image_id, how):
    results = load(data("2.png", "1.png"), {"image_id": image_id})
    assert counts(results) == [1, 0]
    assert f"read as {how}" in " ".join(results.notes)


def test_stems_of_a_larger_set_are_not_mistaken_for_ids(load):
    results = load(data("3.png", "7.png", "8.png"), *({"image_id": id} for id in (2, 3, 4)))
    assert counts(results) == [1, 0, 0]


def test_video_rows_join_their_frame(load):
    dataset = data("clips/a.mp4#1", "clips/a.mp4#2", "clips/b.mp4#2")
    assert counts(load(dataset, {"file_name": "a.mp4", "frame": 2})) == [0, 1, 0]
    assert counts(load(dataset, {"image_id": "b_2"})) == [0, 0, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"file_name": "other/1.png"}], r"names no image of made up: it has 'other/1\.png'"),
        ([{"file_name": "x/a/1.png"}, {"file_name": "y/a/1.png"}], "one such"),
        ([{"image_id": "twin"}], "could be several images"),
        ([{"image_id": 1, "category_id": None}], "--class-agnostic"),
        ([{"image_id": 1, "bbox": [1, 2, 3]}], "not a COCO results list"),
        ([{"image_id": 1, "score": float("nan")}], "not a COCO results list"),
    ],
)
def test_results_that_cannot_be_placed_are_refused(load, rows, message):
    with pytest.raises(InputError, match=message):
        load(data("a/1.png", "a/twin.png", "b/twin.png"), *rows)


def test_stray_rows_and_missing_scores_are_reported(load):
    changes = [{}, {"score": None}, {"bbox": [5, 5, -1, 1]}, {"image_id": 9}, {"category_id": 5}]
    results = load(data("a.png", "b.png"), *({"image_id": 1} | each for each in changes))
    assert results.detections[0].scores.tolist() == [1, 0.5, 0.5]
    assert results.detections[0].names == ["kind 1", "kind 1", "class 5"]
    for words in (
        "1 = kind 1",
        "image (9): 1",
        "negative width or height: 1",
        "no score",
        "of 2: 1",
    ):
        assert words in " ".join(results.notes)
    assert "No score is under 0.5" in results.notes[-1]
    assert counts(load(data("a.png", "b.png"))) == [0, 0]


@pytest.mark.parametrize(
    ("ids", "image", "numbers", "meant"),
    [
        ((1, 2, 3), "a", [0, 2], [1, 3]),
        ((1, 2, 3), "a", [1, 3], [1, 3]),
        ((0, 1, 2), "a", [1, 3], [0, 2]),
        ((90, 3, 7), "a", [0, 1], [3, 7]),
        ((90, 3, 7), "a", [7, 90], [7, 90]),
        ((1, 2, 3), 1, [1, 2], [1, 2]),
        ((1, 2, 3), 1, [0, 1], [1, 2]),
    ],
)
def test_class_numbers_follow_the_numbering_that_fits(load, ids, image, numbers, meant):
    results = load(
        data("a.png", ids=ids), *({"image_id": image, "category_id": n} for n in numbers)
    )
    assert results.detections[0].names == [f"kind {id}" for id in meant]
    assert f"{numbers[0]} = kind {meant[0]}" in results.notes[0]


@pytest.mark.parametrize(
    ("name", "format", "row"),
    [
        ("a.png", "coco", {"image_id": "a"}),
        ("a.png", "coco", {"image_id": "a", "file_name": "a.png"}),
        ("1.png", "yolo", {"image_id": 1}),
    ],
)
def test_an_open_class_base_is_asked_for(load, name, format, row):
    dataset = data(name, ids=(1, 2, 3), format=format)
    with pytest.raises(InputError, match=r"\(1 = kind 1\) or from 0 \(1 = kind 2\).*--first-class"):
        load(dataset, row)
    assert load(dataset, row, first_class=0).detections[0].names == ["kind 2"]
    assert load(dataset, row, first_class=1).detections[0].names == ["kind 1"]
    assert counts(load(dataset, row, class_agnostic=True)) == [1]


@pytest.mark.parametrize(
    ("line", "score"),
    [
        ("1 0.125 0.4 0.15 0.4", 1),
        ("\ufeff1 0.125 0.4 0.15 0.4 0.25\r\n\r\n", 0.25),
        ("1 0.125 0.4 0.15 0.4 0.25 17", 0.25),
        ("1 0.05 0.3 0.1 0.2 0.2 0.5 0.1 0.6 0.25", 0.25),
    ],
)
def test_a_save_txt_folder(tmp_path, line, score):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/2.txt").write_bytes(line.encode())
    (tmp_path / "labels/._2.txt").write_bytes(b"\xff\0")
    assert holds_results(tmp_path)
    results = load_results(tmp_path, data("2.png", "1.png", ids=(1, 2)))
    assert counts(results) == [1, 0]
    first = results.detections[0]
    assert first.boxes == pytest.approx(np.array([[10, 20, 40, 60]]))
    assert (first.names, first.scores.tolist()) == (["kind 2"], [score])
    assert ("no score" in " ".join(results.notes)) == (score == 1)
    (tmp_path / "model.safetensors").touch()
    assert not holds_results(tmp_path)


@pytest.mark.parametrize("line", ["0 25 40 30 40 0.9", "car .1 .1 .1 .1", "0 .1 .1", "0 nan 0 0 0"])
def test_text_that_is_not_yolos_is_refused_by_line(tmp_path, line):
    (tmp_path / "a.txt").write_text(f"0 .1 .1 .1 .1\n{line}")
    with pytest.raises(InputError, match=r"a\.txt, line 2"):
        load_results(tmp_path, data("a.png"))


def test_a_cropped_border_is_taken_off(load, tmp_path):
    dataset = data("a.png", origin=(100, 50))
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.5 0.5 0.9")
    as_json = load(dataset, {"file_name": "a.png", "bbox": [100, 50, 200, 100]})
    for results in (as_json, load_results(tmp_path, dataset)):
        assert results.detections[0].boxes.tolist() == [[0, 0, 200, 100]]


@pytest.mark.parametrize(("name", "writer"), [("a.json", results_writer), ("a.csv", csv_writer)])
def test_what_predict_writes_reads_back(tmp_path, name, writer):
    written = found([[1.5, 2, 3, 4], [5, 6, 7, 8]], [0.75, 0.5], ["=1+1", 'a, "b"'], [1, 0])
    with writer(tmp_path / name) as append:
        append(Origin("-a.png"), written)
        append(Origin("b.mp4", 2, 0.04), written)
    results = load_results(tmp_path / name, data("-a.png", "b.mp4#1", "b.mp4#2"))
    assert counts(results) == [2, 0, 2]
    for read in results.detections[::2]:
        assert read.names == written.names
        for column in ("boxes", "scores", "queries"):
            assert np.array_equal(getattr(read, column), getattr(written, column))


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_saved_again_by_a_spreadsheet(tmp_path, separator):
    text = "File_Name,x,y,width,height,score,category_id\r\n \r\na.png,1,2,3,4,.5,1\r\n,,,,,,\r\n"
    (tmp_path / "a.csv").write_bytes(text.replace(",", separator).encode())
    (read,) = load_results(tmp_path / "a.csv", data("a.png")).detections
    assert (read.boxes.tolist(), read.scores.tolist()) == ([[1, 2, 4, 6]], [0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "header row that has file_name"),
        ("file_name,x,y,width,height\na.png,1,5,2,3,4", "line 2.*more or fewer cells"),
        ("file_name,x,y,width,height\na.png,one,2,3,4", "line 2.*valid number"),
    ],
)
def test_a_broken_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_results(tmp_path / "a.csv", data("a.png"))
