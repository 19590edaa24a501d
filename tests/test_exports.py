"""Sets as labelling tools leave them, and as people then copy and keep them."""

import shutil

import pytest
from label_files import YOLO_ROW, bndbox, boxes, coco, counts, noted, voc, write

from dronedet_core.data.formats.recognise import NoLabelsError
from dronedet_core.data.sources import open_dataset, open_splits, open_training
from dronedet_core.errors import InputError

XML = voc(bndbox())


def each(pattern, content, numbers):
    return {pattern.format(number): content for number in numbers}


def yolo(folder, numbers):
    return each(folder + "/{}.png", None, numbers) | each(folder + "/{}.txt", YOLO_ROW, numbers)


@pytest.mark.parametrize(
    ("train", "val"), [("obj_Train_data", "obj_Validation_data"), ("train_day", "val_night")]
)
def test_a_val_folder_never_trains(tmp_path, train, val):
    write(tmp_path, yolo(train, range(3)) | yolo(val, range(2)) | {"obj.names": "drone"})
    write(tmp_path, {"Train.txt": "\n".join(f"data/{train}/{n}.png" for n in range(3))})
    assert counts(tmp_path) == {"train": (3, 3), "val": (2, 2)}
    assert counts(tmp_path / val) == {"val": (2, 2)}
    assert open_dataset(tmp_path / val).classes[0].name == "drone"


def test_a_named_list_gives_exactly_its_images(tmp_path):
    lists = {"Main/Train": "01", "Main/Validation": "2", "Main/trainval": "012", "Layout/val": "1"}
    write(tmp_path, each("JPEGImages/{}.png", None, "012") | each("Annotations/{}.xml", XML, "012"))
    write(tmp_path, {f"ImageSets/{name}.txt": "\n".join(own) for name, own in lists.items()})
    assert counts(tmp_path) == {"train": (2, 2), "val": (1, 1)}
    for name, own in lists.items():
        dataset = open_dataset(tmp_path / f"ImageSets/{name}.txt")
        assert ([frame.id for frame in dataset.frames], dataset.notes) == (list(own), ())


def test_an_image_in_both_coco_files_does_not_train_and_one_in_neither_is_counted(tmp_path):
    labels = {"train.json": coco(["a.png", "b.png"]), "val.json": coco(["b.png"])}
    write(tmp_path, each("images/{}.png", None, "abc") | labels)
    listed = open_splits(tmp_path)["train"]
    for train in (open_training(tmp_path)[0], listed):
        assert ([f.name for f in train.frames], noted(train, "kept in val")) == (["a.png"], 1)
    assert noted(listed, "no label file lists") == 1


def test_a_copied_set_is_read_and_not_its_original(tmp_path):
    old = write(tmp_path / "old", yolo("train", range(3)) | yolo("val", [5]))
    write(old, {"data.yaml": f"names: [a]\ntrain: {old}/train\nval: {old}/val"})
    new = write(shutil.copytree(old, tmp_path / "new"), {"val/5.txt": YOLO_ROW * 2})
    assert counts(new) == {"train": (3, 3), "val": (1, 2)}


def test_an_image_saved_in_another_format_is_not_empty(tmp_path):
    labels = each("{}.xml", XML, "ab") | {"c.txt": YOLO_ROW}
    dataset = open_dataset(write(tmp_path, each("{}.png", None, "abc") | labels))
    assert ([f.id for f in dataset.frames], noted(dataset, "yolo, not voc")) == (["a", "b"], 1)


def test_a_half_labelled_folder_is_validated_on_boxes(tmp_path):
    write(tmp_path, each("{}.png", None, range(20)) | each("{}.txt", YOLO_ROW, range(10)))
    assert counts(tmp_path) == {"train": (18, 8), "val": (2, 2)}


@pytest.mark.parametrize(
    "neighbour",
    [
        {"images/1.png": None, "labels/1.txt": YOLO_ROW},
        {"1.png": None, "1.xml": XML},
        {"other/1.png": None, "other.json": coco(["1.png"])},
    ],
)
def test_a_neighbours_labels_are_not_borrowed(tmp_path, neighbour):
    with pytest.raises(NoLabelsError):
        open_dataset(write(tmp_path, neighbour | {"mine/1.png": None}) / "mine")


def test_dronevehicles_visible_labels_stay_on_its_visible_images(tmp_path):
    corners = "".join(f"<x{n}>{110 + n}</x{n}><y{n}>{120 + n}</y{n}>" for n in range(1, 5))
    size = "<size><width>840</width><height>712</height></size>"
    visible = voc(f"<name>car</name><polygon>{corners}</polygon>", head=size)
    write(tmp_path, each("val/val{}/1.png", (840, 712), ["img", "imgr"]))
    write(tmp_path, {"val/vallabel/1.xml": visible, "val/vallabelr/1.xml": voc()})
    for path in ("val/valimg", "val/vallabel"):
        (frame,) = open_dataset(tmp_path / path).frames
        assert frame.name.endswith("valimg/1.png") and boxes(frame) == [[11, 21, 14, 24]]


def test_the_home_folder_is_not_searched(tmp_path, monkeypatch):
    home = write(tmp_path / "me", yolo("mine", [1]))
    monkeypatch.setattr("pathlib.Path.home", lambda: home)
    for path in (home, tmp_path):
        with pytest.raises(InputError, match="name one set's folder"):
            open_dataset(path)
    assert counts(home / "mine/1.txt") == counts(home / "mine") == {"all": (1, 1)}
