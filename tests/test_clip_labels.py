"""MOT and Halmstad."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from label_files import BOX, boxes, counts, names, noted, write, write_video
from PIL import Image

from dronedet_core.data.sources import open_dataset, open_splits
from dronedet_core.errors import InputError


def track(*frames):
    return "".join(f"{frame},1,20,20,10,10,1,1,1.0\n" for frame in frames)


def test_video_frames_count_from_one(tmp_path):
    write_video(tmp_path / "TrainVideos/MultiUAV-1.mp4", 4)
    write(tmp_path, {"TrainLabels/MultiUAV-1.txt": track(1, 3, 9)})
    dataset = pickle.loads(pickle.dumps(open_dataset(tmp_path / "TrainLabels/MultiUAV-1.txt")))
    assert (dataset.format, dataset.classes[0].name) == ("mot", "drone")
    assert [boxes(frame) for frame in dataset.frames] == [[BOX], [], [BOX], []]
    assert dataset.frames[2].name == "TrainVideos/MultiUAV-1.mp4#3"
    assert [round(frame.read().mean() / 10) for frame in dataset.frames] == [1, 2, 3, 4]
    assert noted(dataset, "frame is missing") == 1


def test_frame_zero_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"gt.txt, line 1.*counts frames from 1"):
        open_dataset(write(tmp_path, {"img1/1.png": None, "gt/gt.txt": track(0)}))


@pytest.mark.parametrize(
    ("files", "labelled"),
    [
        (["8", "9", "10"], "10"),
        (["000001", "000003"], "000003"),
        (["f_0", "f_1", "f_2"], "f_2"),
        (["a", "b", "c"], "c"),
    ],
)
def test_the_third_frame_of_a_folder(tmp_path, files, labelled):
    write(tmp_path, {f"clip/{name}.png": None for name in files} | {"clip.txt": track(3)})
    frames = open_dataset(tmp_path, "all").frames
    assert [frame.name for frame in frames if len(frame.objects)] == [f"clip/{labelled}.png"]


def test_motchallenge(tmp_path):
    unscored = "1,2,1,1,5,5,0,1,1\n1,3,9,9,5,5,0,7,1\n"
    for clip in ("MOT17-02-DPM", "MOT17-04-DPM", "MOT17-04-SDP"):
        files = {"img1/000001.jpg": None, "img1/000002.jpg": None, "det/det.txt": track(2, 2)}
        write(tmp_path / "test" / clip, files)
        write(tmp_path / "train" / clip, files | {"gt/gt.txt": track(1) + unscored})
    assert counts(tmp_path) == {"train": (4, 2), "val": (2, 1)}  # both copies of 04 on one side
    for path in ("", "img1", "gt", "gt/gt.txt"):
        dataset = open_dataset(tmp_path / "train/MOT17-02-DPM" / path, "all")
        assert [len(frame.objects) for frame in dataset.frames] == [1, 0]
        assert names(dataset, dataset.frames[0].crowds) == ["pedestrian"] * 2


def test_mot_classes_are_named_by_labels_txt(tmp_path):
    files = {
        "gt/labels.txt": "bird\ndrone",
        "gt/gt.txt": "1,1,20,20,10,10,1,2,1",
        "img1/1.png": None,
    }
    dataset = open_dataset(write(tmp_path, files))
    assert names(dataset, dataset.frames[0].objects) == ["drone"]


def test_visdrones_videos(tmp_path):
    rows = "1,1,20,20,10,10,1,4,0,0\n1,2,0,0,5,5,0,0,0,0\n"
    write(tmp_path, {"sequences/uav1/0000001.jpg": None, "annotations/uav1.txt": rows})
    dataset = open_dataset(tmp_path)
    assert names(dataset, dataset.frames[0].objects) == ["car"]
    assert dataset.frames[0].ignored.tolist() == [[0, 0, 5, 5]]


def test_deep_frames_of_a_clip_share_one_stretch(tmp_path):
    write(tmp_path, {"gt.txt": track(1)})
    for number in range(1, 7):
        pixels = np.tile(np.linspace(7000, 8000, 100), (50, 1)).astype(np.uint16)
        pixels[20:24, 20:24] += 1500 * (number > 3)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    assert len({frame.read()[0, 50, 0] for frame in open_dataset(tmp_path, "all").frames}) == 1


@pytest.fixture
def halmstad(tmp_path, monkeypatch):
    """Only MATLAB writes groundTruth objects, so mat-io's answer is stood in for."""

    def load(path):
        table = np.empty((2, 1), [(name, object) for name in ("Time", "BIRD", "DRONE")])
        table.fill((np.zeros((0, 0)),) * 3)
        kind = "BIRD" if "BIRD" in path else "DRONE"
        table[kind][1, 0] = np.array([[21.0, 21, 10, 10], [1, 1, 4, 4]])
        data = np.empty((1, 1), [("LabelData", object)])
        data["LabelData"][0, 0] = table
        return {"gTruth": SimpleNamespace(properties={"any": data})}

    monkeypatch.setattr("matio.load_from_mat", load)
    for clip in ("IR_BIRD_001", "IR_BIRD_002", "IR_DRONE_001", "IR_DRONE_002", "V_DRONE_001"):
        folder = tmp_path / f"Data/Video_{clip.split('_')[0]}"
        write_video(folder / f"{clip}.mp4", 2)
        write(folder, {f"{clip}_LABELS.mat": b""})
    return tmp_path


def test_halmstad_as_published_holds_out_clips_of_each_class(halmstad):
    val = open_splits(halmstad)["val"]
    assert [frame.clip for frame in val.frames[::2]] == ["IR_BIRD_002", "IR_DRONE_002"]
    assert val.frames[1].name == "Data/Video_IR/IR_BIRD_002.mp4#2"
    assert [boxes(frame) for frame in val.frames[:2]] == [[], [BOX, [0, 0, 4, 4]]]
    assert names(val, val.frames[3].objects) == ["drone"] * 2


def test_halmstad_follows_its_splits_file(halmstad):
    train = ["IR_BIRD_002", "IR_DRONE_001", "IR_DRONE_002"]
    write(halmstad, {"splits.json": {"train": train, "val": ["IR_BIRD_001"]}})
    for path in (halmstad, halmstad / "Data/Video_IR"):
        assert counts(path) == {"train": (6, 6), "val": (2, 2)}


def test_a_damaged_mat_file_is_named(tmp_path):
    write_video(tmp_path / "IR_BIRD_001.mp4", 2)
    with pytest.raises(InputError, match=r"IR_BIRD_001_LABELS.mat is not a Halmstad label file"):
        open_dataset(write(tmp_path, {"IR_BIRD_001_LABELS.mat": "text"}))
