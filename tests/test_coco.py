import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import BOX, boxes, coco, noted, write
from scenes import spots, write_coco

from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError


def edited(folder, edit):
    path = write_coco(folder, 2)
    labels = json.loads(path.read_text())
    edit(labels)
    path.write_text(json.dumps(labels))
    return path


@given(
    st.lists(
        st.integers(0, 2**40) | st.text("abc-", min_size=1), min_size=3, max_size=3, unique=True
    )
)
def test_any_category_ids_are_kept(tmp_path_factory, ids):
    categories = list(zip(ids, ["a", "b", "c"], strict=True))
    dataset = open_dataset(write_coco(tmp_path_factory.mktemp("ids"), 1, categories=categories))
    assert [(category.id, category.name) for category in dataset.classes] == categories
    (frame,) = dataset.frames
    pixels, truth = spots(0)
    assert frame.objects.labels.tolist() == [0, 1, 2]
    assert np.array_equal(frame.objects.boxes, truth)
    assert np.array_equal(frame.read()[..., 0], pixels)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_with_only_the_essentials(tmp_path, encoding):
    write_coco(tmp_path, 2)
    labels = {
        "images": [{"id": id, "file_name": f"..\\images\\{id}.png"} for id in (0, 1)],
        "annotations": [{"image_id": "1", "category_id": 1, "bbox": [1, 2, "3", 4]}],
        "categories": [{"id": 1, "name": "Drohne ü"}],
    }
    (tmp_path / "labels").mkdir()
    path = tmp_path / "labels/any.json"
    path.write_text(json.dumps(labels, ensure_ascii=False, indent=1), encoding, newline="\r\n")
    dataset = open_dataset(path)
    assert dataset.classes[0].name == "Drohne ü"
    assert [frame.objects.boxes.tolist() for frame in dataset.frames] == [[], [[1, 2, 4, 6]]]
    assert dataset.frames[1].read().shape == (64, 96, 1)


def test_bad_boxes_are_mended_and_counted(tmp_path):
    def edit(labels):
        rows = labels["annotations"]
        rows[0]["bbox"], rows[1]["bbox"] = [90, 60, 20, 20], [5, 5, 0, 9]
        rows[2]["iscrowd"], rows[3]["image_id"] = 1, 99
        labels["images"][0]["width"] = 50

    dataset = open_dataset(edited(tmp_path, edit))
    assert dataset.frames[0].objects.boxes.tolist() == [[90, 60, 96, 64]]
    assert len(dataset.frames[0].crowds) == 1
    assert [note.count for note in dataset.notes] == [1] * 4


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda labels: labels.pop("categories"), "categories"),
        (lambda labels: labels["images"].clear(), "no images"),
        (lambda labels: labels["images"][1].update(id=0), "image id 0 more than once"),
        (lambda labels: labels["annotations"][1].update(category_id=8), "category 8"),
        (lambda labels: labels["annotations"][1].update(bbox=[1, 2]), "annotations.1.bbox"),
        (lambda labels: labels["annotations"][1].update(bbox=[1, 2, np.nan, 3]), "finite"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, edit, message):
    with pytest.raises(InputError, match=f"train.json.*{message}"):
        open_dataset(edited(tmp_path, edit))


def test_an_impossible_area_is_replaced_by_the_boxs(tmp_path):
    path = edited(
        tmp_path, lambda labels: labels["annotations"][0].update(area=-1, bbox=[0, 0, 3, 4])
    )
    assert open_dataset(path).frames[0].objects.areas[0] == 12


def test_classes_that_only_punctuation_tells_apart_are_never_merged_silently(tmp_path):
    with pytest.raises(InputError, match="rename one"):
        open_dataset(write_coco(tmp_path, 1, categories=[(1, "1.5kg"), (2, "15kg")]))


def test_hit_uav(tmp_path):
    labels = {
        "images": [{"id": 5, "filename": "a.jpg"}],
        "annotation": [
            {"image_id": 5, "category_id": 0, "bbox": [20, 20, 10, 10]},
            {"image_id": 5, "category_id": 4, "bbox": [1, 2, 3, 4]},
        ],
        "categories": [{"id": 0, "name": "Person"}, {"id": 4, "name": "DontCare"}],
    }
    dataset = open_dataset(write(tmp_path, {"annotations/val.json": labels, "val/a.jpg": None}))
    assert (dataset.format, [c.name for c in dataset.classes]) == ("hit-uav", ["Person"])
    assert (boxes(dataset.frames[0]), dataset.frames[0].ignored.tolist()) == ([BOX], [[1, 2, 4, 6]])


@pytest.mark.parametrize("parent", ["things", "drone"])
def test_roboflows_unused_parent_is_no_class(tmp_path, parent):
    labels = coco(["a.png"], [(0, parent), (1, "drone"), (2, "unseen")])
    labels["categories"][1]["supercategory"] = parent
    dataset = open_dataset(write(tmp_path, {"_annotations.coco.json": labels, "a.png": None}))
    assert [(c.id, c.name) for c in dataset.classes] == [(1, "drone"), (2, "unseen")]


def test_duplicate_ids_are_counted_and_no_box_lands_on_the_wrong_image(tmp_path):
    labels = coco(["a.png", "b.png", "c.png"])
    labels["annotations"][1]["id"] = 0
    extra = [(0, "a.png"), (2, "d.png"), (7, "e.png"), (7, "f.png")]
    labels["images"] += [{"id": id, "file_name": name} for id, name in extra]
    write(tmp_path, {f"{name}.png": None for name in "abcdef"} | {"x.json": labels})
    dataset = open_dataset(tmp_path / "x.json")
    found = {frame.name: len(frame.objects) for frame in dataset.frames}
    assert found == {"a.png": 1, "b.png": 1, "e.png": 0, "f.png": 0}
    assert len({frame.id for frame in dataset.frames}) == 4
    kinds = ("annotation ids", "merged", "ambiguous", "without boxes")
    assert [noted(dataset, words) for words in kinds] == [1, 1, 2, 2]


def test_scenes_are_joined_but_two_versions_of_one_are_not(tmp_path):
    for scene in ("city", "sea"):
        write(tmp_path / scene, {"annotations/val.json": coco(["../val/1.png"]), "val/1.png": None})
    assert [f.id for f in open_dataset(tmp_path).frames] == ["city/val/1.png", "sea/val/1.png"]
    write(tmp_path, {"sea/annotations/val_old.json": coco(["1.png"])})
    with pytest.raises(InputError, match=r"both label sea/val/1.png"):
        open_dataset(tmp_path)


def test_a_cut_label_file_in_a_folder_is_never_passed_over(tmp_path):
    write_coco(tmp_path, 2)
    write(tmp_path, {"instances_val.json": (tmp_path / "train.json").read_text()[:90]})
    with pytest.raises(InputError, match=r"instances_val.json is not valid JSON"):
        open_dataset(tmp_path)


def test_images_with_no_objects_are_trained_on(tmp_path):
    labels = coco(["a.png", "b.png"])
    labels["annotations"].pop()
    write(tmp_path, {"train.json": labels, "a.png": None, "b.png": None})
    assert [boxes(frame) for frame in open_dataset(tmp_path, "train").frames] == [[BOX], []]
