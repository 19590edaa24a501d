"""Public sets, against their publishers' counts or a plain count of their files' rows."""

import json
from collections import Counter

import av
import pytest
from matio import load_from_mat

from dronedet_core.analysis.inventory import take_inventory
from dronedet_core.data.sources import open_splits

SHARKS = "formats/roboflow/sharks-tiny"
SETS = [
    ("hit-uav", "hit-uav", 2029 + 290, 17518 + 2453),
    ("hit-uav/normal_json", "hit-uav", 2029 + 290, 17518 + 2453),
    ("hit-uav/normal_json/annotations/val.json", "hit-uav", 290, 2453),
    ("multiuav", "mot", 2 * 750, 26913 + 29853),
    ("multiuav/TrainLabels/MultiUAV-007.txt", "mot", 750, 29853),
    ("multiuav/tiny-still", "yolo", 1, 22),
    ("sidd", "coco", 160, 160),
    *((f"sidd/{scene}", "coco", 40, 40) for scene in ("city", "moutain", "sea", "sky")),
    ("sidd/city/annotations/instances_val2017.json", "coco", 40, 40),
    ("formats/dota", "dota", 2, 536 + 64),
    ("formats/sirst-v2", "voc", 12, 10),
    ("formats/roboflow/chess", "voc", 12, 180),
    (f"{SHARKS}-coco", "coco", 10, 60),
    (f"{SHARKS}-yolov9", "yolo", 10, 60),
    (f"{SHARKS}-yolov9/data.yaml", "yolo", 10, 60),
    ("formats/cocoeval/instances_val2014_100.json", "coco", 100, 839),
    ("formats/cocoeval/gt_ignore_test.json", "coco", 1, 14),
]


@pytest.mark.parametrize(("path", "format", "images", "boxes"), SETS)
def test_counts(real_data, path, format, images, boxes):
    splits = open_splits(real_data / path)
    report = take_inventory(splits).as_json()
    assert (report["format"], report["images"], report["boxes"]) == (format, images, boxes)
    for frame in (split.frames[-1] for split in splits.values() if "cocoeval" not in path):
        assert frame.read().shape[:2] == (frame.height, frame.width)


@pytest.mark.parametrize("part", ["", "VisDrone2019-DET-train", "VisDrone2019-DET-val"])
def test_visdrone(real_data, part):
    files = list((real_data / "visdrone" / part).rglob("*.txt"))
    rows = [line.split(",") for file in files for line in file.read_text().split()]
    expected = Counter(int(row[5]) for row in rows if int(row[2]) and int(row[3]))
    splits = take_inventory(open_splits(real_data / "visdrone" / part)).splits.values()
    assert sum(split.images for split in splits) == len(files)
    assert sum(split.ignore_regions for split in splits) == expected[0]
    found = map(sum, zip(*(split.classes.values() for split in splits), strict=True))
    assert list(found) == [expected[id] for id in range(1, 11)]


def test_halmstad(real_data):
    splits = open_splits(real_data / "halmstad")
    for split, clips in json.loads((real_data / "halmstad/splits.json").read_text()).items():
        frames, boxes = Counter(), Counter()
        for frame in splits[split].frames:
            frames[frame.clip] += 1
            boxes[frame.clip] += len(frame.objects)
        assert set(frames) == set(clips)
        for clip in clips[::6]:
            stem = real_data / "halmstad/Data/Video_IR" / clip
            with av.open(f"{stem}.mp4") as video:
                assert frames[clip] == video.streams.video[0].frames
            table = load_from_mat(f"{stem}_LABELS.mat")["gTruth"].properties["any"]["LabelData"]
            cells = [cell for row in table[0, 0].ravel().tolist() for cell in row[1:]]
            assert boxes[clip] == sum(cell.size for cell in cells) // 4
    assert max(len(frame.objects) for frame in splits["train"].frames) > 1
