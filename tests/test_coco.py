import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import spots, write_coco

from dronedet_core.data.sources import open_dataset, open_validation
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
    pixels, boxes = spots(0)
    assert frame.objects.labels.tolist() == [0, 1, 2]
    assert np.array_equal(frame.objects.boxes, boxes)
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
    assert [note[-3:] for note in dataset.notes] == [": 1"] * 4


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


def test_a_folder_gives_its_splits_and_never_one_for_the_other(tmp_path):
    write_coco(tmp_path, 3)
    assert open_validation(tmp_path) is None
    with pytest.raises(InputError, match=r"no val\.json"):
        open_dataset(tmp_path, "val")
    write_coco(tmp_path, 2, "val.json", first_seed=3)
    assert len(open_dataset(tmp_path, "train").frames) == 3
    assert len(open_validation(tmp_path).frames) == 2


def test_real_sets_open_as_published(real_data):
    dataset = open_dataset(real_data / "sidd/city/annotations/instances_val2017.json")
    assert [len(frame.objects) for frame in dataset.frames] == [1] * 40
    assert not any(frame.problem for frame in dataset.frames)
