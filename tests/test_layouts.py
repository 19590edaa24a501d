"""Sets as they are downloaded, opened from any of their parts."""

import pytest
from label_files import BOX, YOLO_ROW, bndbox, boxes, coco, counts, noted, voc, write

from dronedet_core.data.sources import open_dataset, open_uploaded
from dronedet_core.errors import InputError

STEMS = {"train": "123", "val": "12", "test": "1"}  # splits number their images alike
ALL = {"train": (3, 3), "val": (2, 2), "test": (1, 1)}
YAML = "names: [drone]\n"


def per_image(image, label, content=YOLO_ROW, **spelling):
    files = {}
    for split, stems in STEMS.items():
        for stem in stems:
            place = {"s": spelling.get(split, split), "n": stem}
            files |= {image.format(**place): None, label.format(**place): content}
    return files


def per_split(image, labels, listed="{n}.jpg", **spelling):
    files = per_image(image, "README.md", "", **spelling)
    for split, stems in STEMS.items():
        name = spelling.get(split, split)
        files[labels.format(s=name)] = coco([listed.format(s=name, n=stem) for stem in stems])
    return files


ULTRALYTICS = per_image("images/{s}/{n}.jpg", "labels/{s}/{n}.txt")
ROBOFLOW = per_image("{s}/images/{n}.jpg", "{s}/labels/{n}.txt", val="valid")
FLAT_LISTS = {f"{s}.txt": "".join(f"./images/{s}{n}.jpg\n" for n in STEMS[s]) for s in STEMS}
LAYOUTS = {
    "ultralytics": (
        ULTRALYTICS
        | {
            "data.yaml": YAML
            + "path: ../gone\ntrain: images/train\nval: [images/val]\ntest: images/test"
        },
        ["", "data.yaml", "images", "labels"],
        ["images/val", "labels/val"],
    ),
    "no yaml": (ULTRALYTICS | {"runs/predict/labels/1.txt": YOLO_ROW * 2}, [""], []),
    "roboflow yolo": (
        ROBOFLOW
        | {
            "data.yaml": YAML
            + "train: ../train/images\nval: D:\\x\\valid\\images\ntest: /x/test/images"
        },
        ["", "data.yaml"],
        ["valid", "valid/images", "valid/labels"],
    ),
    "lists": (
        per_image("images/{s}{n}.jpg", "labels/{s}{n}.txt")
        | FLAT_LISTS
        | {"my.yml": YAML + "train: train.txt\nval: val.txt\ntest: test.txt"},
        ["", "my.yml"],
        ["val.txt"],
    ),
    "yaml elsewhere": (
        per_image("set/{s}/images/{n}.jpg", "set/{s}/labels/{n}.txt", train="a", val="b", test="c")
        | {"configs/x.yaml": YAML + "path: ../set\ntrain: a/images\nval: b/images\ntest: c"},
        ["configs/x.yaml"],
        [],
    ),
    "voc": (
        per_image("VOC2007/JPEGImages/{s}{n}.jpg", "VOC2007/Annotations/{s}{n}.xml", voc(bndbox()))
        | {f"VOC2007/ImageSets/Main/{s}.txt": "\n".join(s + n for n in STEMS[s]) for s in STEMS}
        | {
            "VOC2007/ImageSets/Main/trainval.txt": "train1\nval1",
            "VOC2007/SegmentationClass/val1.png": None,
        },
        ["", "VOC2007", "VOC2007/Annotations", "VOC2007/JPEGImages"],
        ["VOC2007/ImageSets/Main/val.txt"],
    ),
    "roboflow voc": (
        per_image("{s}/{n}.jpg", "{s}/{n}.xml", voc(bndbox()), val="valid"),
        [""],
        ["valid"],
    ),
    "visdrone": (
        per_image(
            "VisDrone2019-DET-{s}/images/{n}.jpg",
            "VisDrone2019-DET-{s}/annotations/{n}.txt",
            "20,20,10,10,1,1,0,0",
            test="test-dev",
        )
        | {
            "VisDrone2019-DET-test-challenge/images/9.jpg": None,
            "VisDrone2019-DET-val/labels/1.txt": YOLO_ROW * 2,
        },
        [""],
        ["VisDrone2019-DET-val", "VisDrone2019-DET-val/images"],
    ),
    "dota": (
        per_image(
            "{s}/images/part1/{n}.png",
            "{s}/labelTxt-v1.0/labelTxt/{n}.txt",
            "20 20 30 20 30 30 20 30 a 0",
        ),
        [""],
        ["val"],
    ),
    "coco 2017": (
        per_split("{s}2017/{n}.jpg", "annotations/instances_{s}2017.json")
        | {"annotations/captions_val2017.json": {"images": [], "annotations": [{"image_id": 1}]}}
        | {
            "annotations/person_keypoints_val2017.json": coco(["1.jpg"]),
            "found.json": [{"image_id": 1}],
        },
        ["", "annotations"],
        ["val2017", "annotations/instances_val2017.json"],
    ),
    "roboflow coco": (
        per_split("{s}/{n}.jpg", "{s}/_annotations.coco.json", val="valid"),
        [""],
        ["valid", "valid/_annotations.coco.json"],
    ),
    "stale coco": (
        per_split(
            "thermal_{s}/pictures/{n}.jpg", "thermal_{s}/coco.json", "C:\\Users\\me\\{n}.jpg"
        ),
        [""],
        ["thermal_val", "thermal_val/coco.json"],
    ),
    "several copies": (
        per_split("normal_json/{s}/{n}.jpg", "normal_json/annotations/{s}.json")
        | per_split("rotate_json/{s}/{n}.jpg", "rotate_json/annotations/{s}.json")
        | per_image("normal_xml/JPEGImages/{s}{n}.jpg", "normal_xml/Annotations/{s}{n}.xml", voc())
        | {"yolo_labels/1.txt": YOLO_ROW * 2},
        ["", "normal_json"],
        ["normal_json/val"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_set_opens_from_its_root_and_its_parts(tmp_path, layout):
    files, wholes, vals = LAYOUTS[layout]
    debris = {"__MACOSX/val/1.txt": b"\0\5", "._val.json": b"\0\5", ".DS_Store": b"\0"}
    root = write(tmp_path / "набор", files | debris)
    for path in wholes:
        assert counts(root / path) == ALL, path
    for path in vals:
        assert counts(root / path) == {"val": (2, 2)}, path
    for path in wholes + vals:
        for frame in open_dataset(root / path).frames:
            assert (boxes(frame), frame.read().shape) == ([BOX], (50, 100, 1))


def test_equal_names_in_two_folders_are_kept_apart(tmp_path):
    images = dict.fromkeys(f"images/{clip}/{n}.png" for clip in "abc" for n in "12")
    labels = {"labels/a/1.txt": YOLO_ROW, "labels/b/2.txt": YOLO_ROW * 2, "labels/b/3.txt": ""}
    dataset = open_dataset(write(tmp_path, images | labels | {"images/c/3.png": None}))
    assert [len(frame.objects) for frame in dataset.frames] == [1, 0, 0, 2]
    assert len({frame.id for frame in dataset.frames}) == 4
    assert (noted(dataset, "folder has no labels"), noted(dataset, "no image")) == (3, 1)


def test_of_two_cameras_the_infrared_is_read_and_others_are_not_guessed(tmp_path):
    labels = {"Annotations/1.xml": voc(bndbox())}
    write(tmp_path / "a", labels | {"visible/1.jpg": None, "infrared/1.jpg": None})
    assert [frame.name for frame in open_dataset(tmp_path / "a").frames] == ["infrared/1.jpg"]
    write(tmp_path / "b", labels | {"left/1.jpg": None, "right/1.jpg": None})
    with pytest.raises(InputError, match=r"left and .*right; name the folder"):
        open_dataset(tmp_path / "b")
    assert open_dataset(tmp_path / "b/right").frames[0].name == "right/1.jpg"


def test_a_set_with_no_label_file_is_refused(tmp_path):
    write(tmp_path / "neighbour", {"images/1.png": None, "labels/1.txt": YOLO_ROW})
    write(
        tmp_path / "bare",
        {"images/1.png": None, "data.yaml": YAML + "train: images", "README.txt": "1 set"},
    )
    write(tmp_path, {"data/labels/1.txt": YOLO_ROW, "x.json": coco(["a.png"]), "mine/1.png": None})
    for path in ("bare", "bare/images", "mine"):
        with pytest.raises(InputError, match="holds no label file"):
            open_dataset(tmp_path / path, "train")


def test_labels_that_match_no_image_are_named(tmp_path):
    with pytest.raises(InputError, match=r"No image or video that matches .*b.txt"):
        open_dataset(write(tmp_path, {"images/a.png": None, "labels/b.txt": YOLO_ROW}))


def test_sets_with_different_classes_are_not_mixed(tmp_path):
    for name in ("bird", "drone"):
        write(tmp_path / name, {"1.png": None, "1.txt": YOLO_ROW, "data.yaml": f"names: [{name}]"})
    with pytest.raises(InputError, match="list different classes"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "labels",
    [
        {"val.json": coco(["../images/val/1.png"])},
        {"1.txt": YOLO_ROW, "data.yaml": YAML + "train: ../images"},
        {"1.xml": voc(bndbox())},
        {"1.txt": "20,20,10,10,1,1,0,0"},
        {"1.txt": "20 20 30 20 30 30 20 30 a 0"},
        {"tracks.txt": "1,1,20,20,10,10,1,1,1"},
    ],
)
def test_an_upload_reads_its_own_images(tmp_path, labels):
    write(tmp_path, {"images/val/1.png": (9, 9), "images/2.png": None, "labels/2.txt": YOLO_ROW})
    (frame,) = open_uploaded(write(tmp_path / "upload", labels | {"1.png": None})).frames
    assert (boxes(frame), frame.read().shape) == ([BOX], (50, 100, 1))


def test_an_upload_reads_nothing_outside_its_folder(tmp_path):
    write(tmp_path, {"a.png": None, "b.png": None, "c.png": None})
    upload = write(
        tmp_path / "upload", {"x.json": coco(["../a.png", str(tmp_path / "b.png"), "c.png"])}
    )
    (upload / "c.png").symlink_to(tmp_path / "c.png")
    with pytest.raises(InputError, match="The upload has none of the images") as error:
        open_uploaded(upload)
    assert str(upload) not in str(error.value)
    write(upload, {"a.png": (60, 40)})
    dataset = open_uploaded(upload)
    assert [frame.read().shape for frame in dataset.frames] == [(40, 60, 1)]
    assert noted(dataset, "missing") == 2
