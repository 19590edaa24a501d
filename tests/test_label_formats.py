"""Formats with a label file for each image."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import BOX, YOLO_ROW, bndbox, boxes, coco, counts, names, noted, voc, write
from PIL import Image

from dronedet_core.data.reading import Reading
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError

edges = st.tuples(
    st.integers(-20, 120), st.integers(-20, 70), st.integers(0, 60), st.integers(0, 40)
)


@given(st.lists(edges, min_size=1, max_size=5))
def test_every_format_gives_the_same_clipped_boxes(tmp_path_factory, rows):
    def lines(row):
        return "".join(row(*values) + "\n" for values in rows)

    listed = [{"image_id": 0, "category_id": 1, "bbox": row} for row in rows]
    files = {
        "coco": ("a.json", coco(["1.png"]) | {"annotations": listed}),
        "yolo": (
            "1.txt",
            lines(
                lambda x, y, w, h: f"0 {(x + w / 2) / 100} {(y + h / 2) / 50} {w / 100} {h / 50}"
            ),
        ),
        "voc": ("1.xml", voc(*(bndbox(box=(x, y, x + w, y + h)) for x, y, w, h in rows))),
        "visdrone": ("1.txt", lines(lambda x, y, w, h: f"{x},{y},{w},{h},1,4,0,0")),
        "dota": (
            "1.txt",
            lines(lambda x, y, w, h: f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} a 0"),
        ),
        "mot": ("gt.txt", lines(lambda x, y, w, h: f"1,1,{x},{y},{w},{h},1,1,1")),
    }
    clipped = [[max(x, 0), max(y, 0), min(x + w, 100), min(y + h, 50)] for x, y, w, h in rows]
    expected = [box for box in clipped if box[2] > box[0] and box[3] > box[1]]
    for format, (name, content) in files.items():
        dataset = open_dataset(
            write(tmp_path_factory.mktemp("set"), {"1.png": None, name: content})
        )
        assert (dataset.format, boxes(dataset.frames[0])) == (format, expected)
        assert noted(dataset, "dropped") == len(rows) - len(expected)


@pytest.mark.parametrize(
    "naming",
    [
        {"data.yaml": "train: /gone/set/images\nnames: [bird, 'no']"},
        {"data.yaml": "path: C:\\old\ntrain: images\nnames:\n  1: no\n  0: bird"},
        {"classes.txt": "\ufeffbird\r\nno\r\n\r\n"},
        {"labels/classes.txt": "bird\nno"},
        {"obj.names": "bird\nno\n"},
    ],
)
def test_yolo_class_names(tmp_path, naming):
    write(tmp_path, naming | {"images/a.png": None, "labels/a.txt": "1" + YOLO_ROW[1:]})
    for path in ("", "images", "labels", "labels/a.txt"):
        dataset = open_dataset(tmp_path / path)
        assert [(c.id, c.name) for c in dataset.classes] == [(0, "bird"), (1, "no")]
        assert names(dataset, dataset.frames[0].objects) == ["no"]
        assert not dataset.notes


def test_yolo_rows_of_every_kind(tmp_path):
    rows = [
        "\ufeff" + YOLO_ROW.strip(),
        "0 0.1 0.2 0.3 0.2 0.2 0.6",  # a polygon
        "",
        "0 0.5 0.2 0.6 0.4 0.5 0.6 0.4 0.4",  # an oriented box
        "0.0e+00\t0,75\t0,5\t0,1\t0,2",  # from NumPy, and with decimal commas
    ]
    images = dict.fromkeys(["images/a.png", "images/empty.png", "images/lone.png"])
    write(tmp_path, images | {"labels/a.txt": "\r\n".join(rows), "labels/empty.txt": ""})
    dataset = open_dataset(tmp_path)
    found = [BOX, [10, 10, 30, 30], [40, 10, 60, 30], [70, 20, 80, 30]]
    assert [boxes(frame) for frame in dataset.frames] == [found, [], []]
    assert noted(dataset, "no label file") == 1


def test_yolo_keypoints_are_no_polygon(tmp_path):
    labels = {"a.txt": "0 0.25 0.5 0.1 0.2 0.9 0.9", "data.yaml": "names: [a]\nkpt_shape: [1, 2]"}
    assert boxes(open_dataset(write(tmp_path, labels | {"a.png": None})).frames[0]) == [BOX]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", YOLO_ROW + "0 0.5 0.5 0.1", r"a.txt, line 2: '0 0.5 0.5 0.1' is not a class"),
        ("a.txt", "0 25 25 10 10", "a.txt, line 1.*in pixels"),
        ("a.txt", "1" + YOLO_ROW[1:], "a.txt, line 1.*has class 1"),
        ("a.txt", YOLO_ROW.encode("utf-16"), "a.txt is not UTF-8"),
        ("a.txt", "1,1,5,5,1,1,0,0\n#REF!,1,5,5,1,1,0,0", "a.txt, line 2"),
        ("a.txt", "1;1;5;5;1;1;0;0\n1 040;1;5;5;1;1;0;0", "a.txt, line 2"),
        ("a.txt", "1.040;1;5;5;1;1;0;0", "a.txt, line 1.*thousands"),
        ("a.txt", "1,1,5,5,1,12,0,0", "a.txt, line 1.*has class 12"),
        ("a.txt", "1 1 5 1 5 5 1 5 ship 0\n1 1 5 1", "a.txt, line 2"),
        ("a.xml", "<annotation><object>", "a.xml is not valid XML"),
        ("a.xml", voc(bndbox(box=(1, 2, "x", 4))), "a.xml: object 1 has no number in <xmax>"),
        ("data.yaml", "names: [a", "data.yaml is not valid YAML"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        open_dataset(write(tmp_path, {"a.png": None, "classes.txt": "drone", name: content}))


def test_voc_quirks(tmp_path):
    corners = "<xmax>30</xmax><ymin>20</ymin><xmin>20.0</xmin><ymax>30</ymax>"
    shuffled = f"<name>bird</name><bndbox>{corners}</bndbox>"
    head = "<filename>other.png</filename><size><width>640</width><height>512</height></size>"
    hard = bndbox(box=(1, 2, 3, 4), extra="<difficult>1</difficult>")
    labels = voc(shuffled, "<name>Target</name>", hard, head=head)
    dataset = open_dataset(write(tmp_path, {"0AF.jpg": None, "0af.xml": labels, "other.png": None}))
    labelled, other = dataset.frames
    assert (labelled.name, boxes(labelled), boxes(other)) == ("0AF.jpg", [BOX], [])
    assert [(c.id, c.name) for c in dataset.classes] == [(1, "bird"), (2, "drone")]
    assert names(dataset, labelled.crowds) == ["drone"]
    assert (labelled.width, noted(dataset, "size differs"), noted(dataset, "no box")) == (100, 1, 1)


def test_dronevehicle_quirks(tmp_path):
    corners = zip("1234", (110, 120, 130, 120), (150, 140, 150, 160), strict=True)
    polygon = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, x, y in corners)
    spellings = ["feright_car", "feright car", "feright", "truvk", "*"]
    objects = [bndbox(name, (200 + n, 200, 220, 230)) for n, name in enumerate(spellings)]
    point = "<name>car</name><point><x>300</x><y>300</y></point>"
    labels = voc(f"<name>car</name><polygon>{polygon}</polygon>", point, *objects)
    for split in ("train", "val"):
        files = {"img/1.jpg": (840, 712), "label/1.xml": voc(bndbox("bus")), "labelr/1.xml": labels}
        write(tmp_path, {f"{split}/{split}{name}": content for name, content in files.items()})
        pixels = np.pad(np.full((512, 640), 40, np.uint8), 100, constant_values=255)
        (tmp_path / split / f"{split}imgr").mkdir()
        Image.fromarray(pixels).save(tmp_path / split / f"{split}imgr/1.png")
    assert counts(tmp_path) == {"train": (1, 5), "val": (1, 5)}
    for path in ("", "val", "val/valimgr", "val/vallabelr"):
        dataset = open_dataset(tmp_path / path)
        (frame,) = pickle.loads(pickle.dumps(dataset)).frames
        assert (dataset.format, frame.width, frame.height) == ("dronevehicle", 640, 512)
        assert (frame.origin, boxes(frame)[0]) == ((100, 100), [10, 40, 30, 60])
        assert names(dataset, frame.objects) == ["car", *["freight_car"] * 3, "truck"]
        assert frame.ignored.tolist() == [[104, 100, 120, 130]]
        assert np.array_equal(frame.read(reading=Reading("black-hot")), np.full((512, 640, 1), 215))


def test_visdrone_quirks(tmp_path):
    rows = "20,20,10,10,1,4,0,0,\n5,5,9,0,1,1,0,0\n0,0,8,9,0,0,0,0\n40,9,5,5,0,11,0,0\n"
    write(tmp_path, {"images/a.jpg": None, "annotations/a.txt": rows, "annotations/b.txt": rows})
    dataset = open_dataset(tmp_path)
    (frame,) = dataset.frames
    assert [category.id for category in dataset.classes] == list(range(1, 11))
    assert (boxes(frame), names(dataset, frame.objects)) == ([BOX], ["car"])
    assert (frame.ignored.tolist(), len(frame.crowds)) == ([[0, 0, 8, 9]], 0)
    assert [noted(dataset, words) for words in ("no area", "class 11", "no image")] == [1, 1, 1]


@pytest.mark.parametrize(("spelling", "between"), [('"{}"', ","), ("{:.18e}", " "), ("{},0", ";")])
def test_rows_as_numpy_and_spreadsheets_save_them(tmp_path, spelling, between):
    row = between.join(map(spelling.format, (20, 20, 10, 10, 1, 4, 0, 0)))
    dataset = open_dataset(write(tmp_path, {"a.png": None, "a.txt": row}))
    assert (dataset.format, boxes(dataset.frames[0])) == ("visdrone", [BOX])


@pytest.mark.parametrize("header", ["", "imagesource:GoogleEarth\r\ngsd:null\r\n"])
def test_dota_quirks(tmp_path, header):
    rows = "90 -5 110 10 95 20 80 9 small-vehicle 0\r\n20 20 30 20 30 30 20 30 ship 1\r\n"
    files = {"images/P1.png": None, "labelTxt/P1.txt": header + rows}
    dataset = open_dataset(
        write(tmp_path, files | {"images/P2.png": None, "labelTxt/P2.txt": header})
    )
    frame = dataset.frames[0]
    assert (dataset.format, len(dataset.frames), noted(dataset, "clipped")) == ("dota", 2, 1)
    assert (boxes(frame), names(dataset, frame.objects)) == ([[80, 0, 100, 20]], ["small-vehicle"])
    assert (frame.crowds.boxes.tolist(), names(dataset, frame.crowds)) == ([BOX], ["ship"])


def test_an_unreadable_image_is_named_and_left_out(tmp_path):
    write(tmp_path, {"a.png": None, "a.txt": YOLO_ROW, "b.png": b"", "b.txt": YOLO_ROW})
    dataset = open_dataset(tmp_path)
    assert [frame.name for frame in dataset.frames] == ["a.png"]
    assert "b.png" in str(dataset.notes[0])


def test_boxes_are_on_the_upright_image(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (50, 100)).save(tmp_path / "a.jpg", exif=exif)
    (frame,) = open_dataset(write(tmp_path, {"a.txt": YOLO_ROW})).frames
    assert (boxes(frame), frame.read().shape) == ([BOX], (50, 100, 1))
