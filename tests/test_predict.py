import csv
import json
import signal
import tracemalloc

import av
import numpy as np
import pytest
from clips import cut, warming, write_frames, write_pages, write_video
from PIL import Image, ImageColor
from scenes import spots, write_coco

from dronedet_core import Detector
from dronedet_core.data.images import read_image
from dronedet_core.data.sources import open_dataset
from dronedet_core.data.video import file_comment
from dronedet_core.inference.results_writer import csv_cell
from dronedet_core.inference.source_frames import Source
from dronedet_core.outputs import annotated
from dronedet_core.outputs.predict_files import predict_files
from dronedet_core.plots.marks import DETECTED

PREDICT = "predict rt-detr-nano-sky"


def scenes(count, width=96, height=64):
    return np.array([spots(seed, width, height)[0] for seed in range(count)])


def rows_of(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def boxes_of(path):
    return [(row["bbox"], row["score"]) for row in rows_of(path)]


def times_of(path):
    with av.open(str(path)) as video:
        return [round(frame.time * 1000) for frame in video.decode(video=0)]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_image_gets_the_same_rows_alone_and_among_images_of_other_sizes(dronedet, tmp_path):
    (tmp_path / "mixed").mkdir()
    for name, size in {"a": (320, 64), "b": (96, 128), "c": (64, 256)}.items():
        Image.fromarray(spots(0, *size)[0]).save(tmp_path / f"mixed/{name}.png")
    dronedet("predict gm-detr-nano-sky mixed --out all.json --out all.mp4")
    dronedet("predict gm-detr-nano-sky mixed/b.png --out one.json")
    among, alone = rows_of(tmp_path / "all.json"), rows_of(tmp_path / "one.json")
    assert len(alone) > 3
    assert [row for row in among if row["file_name"] == "b.png"] == alone
    assert times_of(tmp_path / "all.mp4") == [0, 40, 80]


def test_one_pass_over_a_video_fills_every_output(dronedet, tmp_path):
    times = [0, 40, 50, 400]
    write_video(tmp_path / "é.mp4", scenes(4, 97, 65), layout="yuv444p", times=times)
    outs = "--out a.json --out a.csv --out a.mp4 --out frames"
    assert dronedet(f"{PREDICT} é.mp4 {outs} --threshold 0.01")[0] == 0
    rows, table = rows_of(tmp_path / "a.json"), rows_of(tmp_path / "a.csv")
    frames = {(row["file_name"], row["frame"], row["time"]) for row in rows}
    assert frames == {("é.mp4", number, time / 1000) for number, time in enumerate(times, 1)}
    for row, line in zip(rows, table, strict=True):
        assert row.pop("bbox") == [float(line.pop(key)) for key in ("x", "y", "width", "height")]
        assert {key: str(value) for key, value in row.items()} == line
    assert times_of(tmp_path / "a.mp4") == times
    names = sorted(path.name for path in (tmp_path / "frames").iterdir())
    assert names == [f"é.mp4.00000{number}.dronedet.jpg" for number in (1, 2, 3, 4)]


def test_json_keeps_weak_detections_and_the_rest_use_the_checkpoints_threshold(dronedet, tmp_path):
    dronedet("simulate --out scenes --frames 1 --seed 4")
    (image,) = (tmp_path / "scenes/images").iterdir()
    dronedet(f"{PREDICT} scenes/images/{image.name} --out a.json --out a.csv --out a.png")
    found = Detector.load("rt-detr-nano-sky").predict(image)
    assert len(rows_of(tmp_path / "a.json")) > len(rows_of(tmp_path / "a.csv")) == len(found) > 3
    picture = np.array(Image.open(tmp_path / "a.png"))[-1080:]
    drawn = (picture == ImageColor.getrgb(DETECTED.colour)).all(-1)
    near = np.zeros_like(drawn)
    for left, top, right, bottom in (2 * found.boxes).astype(int):
        around = np.s_[max(0, top - 6) : bottom + 7, max(0, left - 6) : right + 7]
        assert drawn[around].any()
        near[around] = True
    assert not drawn[~near].any()


def test_pictures_name_the_model_and_say_when_a_scene_is_simulated(dronedet, tmp_path, monkeypatch):
    bars, draw = [], annotated.draw_detections
    monkeypatch.setattr(annotated, "draw_detections", lambda *a: bars.append(a[2:4]) or draw(*a))
    dronedet("simulate --out scenes --frames 1 --clip")
    write_frames(tmp_path / "scenes/real", scenes(1))
    dronedet(f"{PREDICT} scenes --out pictures")
    assert [simulated for _, simulated in bars] == [True, True, False]
    assert bars[0][0].startswith("rt-detr-nano-sky") and bars[0][0].endswith("clip.mp4#1")


def test_the_video_plays_in_a_browser(dronedet, tmp_path, browser):
    write_video(tmp_path / "in.avi", scenes(5), "mpeg4")
    dronedet(f"{PREDICT} in.avi --out out.mp4")
    content = (tmp_path / "out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    (tmp_path / "page.html").write_text('<video src="out.mp4" muted autoplay></video>')
    with browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_function("(v => v.ended || v.error)(document.querySelector('video'))")
        played = page.eval_on_selector("video", "v => [v.error, v.duration, v.videoWidth > 0]")
    assert played == [None, pytest.approx(0.2), True]


def test_memory_does_not_grow_with_a_videos_length(tmp_path):
    detector, peaks = Detector.load("rt-detr-nano-sky"), []
    for count in (3, 3, 30):  # the first run loads fonts
        source = write_video(tmp_path / f"{count}.mp4", scenes(1, 256, 192).repeat(count, 0))
        tracemalloc.start()
        predict_files(detector, source, [tmp_path / "a.json", tmp_path / "a.mp4"], 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 10 * 256 * 192


def test_a_deep_clip_gives_the_same_rows_in_every_form(dronedet, tmp_path):
    write_video(tmp_path / "a.mkv", warming(4), "ffv1", "gray16le")
    write_pages(tmp_path / "a.tif", warming(4))
    write_frames(tmp_path / "a", warming(4))
    for source in ("a.mkv", "a.tif", "a"):
        assert dronedet(f"{PREDICT} {source} --out {source}.json --threshold 0")[0] == 0
    assert boxes_of(tmp_path / "a.json") == boxes_of(tmp_path / "a.mkv.json") != []
    assert boxes_of(tmp_path / "a.json") == boxes_of(tmp_path / "a.tif.json")


def test_a_label_file_for_one_deep_frame_sees_the_pixels_that_predict_sees(tmp_path):
    labels = write_coco(tmp_path, 1, first_seed=1)
    first, *_ = write_frames(tmp_path / "images", warming(4))
    (frame,) = open_dataset(str(labels)).frames
    assert np.array_equal(frame.read(), next(iter(Source(tmp_path / "images"))).pixels)
    assert not np.array_equal(frame.read(), read_image(first))


def test_polarity_and_window_undo_what_the_camera_did(dronedet, tmp_path):
    (plain,) = scenes(1)
    write_frames(tmp_path, [plain, 7255 - plain.astype(np.uint16)])
    dronedet(f"{PREDICT} 1.png --out 1.json")
    dronedet(f"{PREDICT} 2.png --out 2.json --out out.png --polarity black-hot --window 7000 7255")
    assert boxes_of(tmp_path / "1.json") == boxes_of(tmp_path / "2.json") != []
    assert np.median(Image.open(tmp_path / "out.png")) > 180  # shown as it was recorded


def test_the_choice_of_tiling_reaches_the_detector(dronedet, tmp_path, monkeypatch):
    write_frames(tmp_path, scenes(1))
    choices, predict = [], Detector.predict
    monkeypatch.setattr(Detector, "predict", lambda *a, tile: choices.append(tile) or predict(*a))
    for flag in ("", "--tile", "--no-tile"):
        dronedet(f"{PREDICT} 1.png --out a.json {flag}")
    assert choices == [None, True, False]


def test_names_stay_text_in_a_spreadsheet(dronedet, tmp_path):
    write_frames(tmp_path / "in", scenes(1), "=1+1,無人機.png")
    dronedet(f"{PREDICT} in --out a.csv --threshold 0")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbffile_name,")
    assert rows_of(tmp_path / "a.csv")[0]["file_name"] == "'=1+1,無人機.png"
    assert [*map(csv_cell, ["@a", "\t-1", "a=b", -1.5])] == ["'@a", "'\t-1", "a=b", -1.5]


@pytest.mark.parametrize("folder", ["in", "in/pictures", "elsewhere"])
def test_pictures_stay_apart_spare_the_originals_and_are_no_input(dronedet, tmp_path, folder):
    names = ["a.jpg", "a.png", "one/a.png", "two/a.png"]
    for name in names:
        write_frames((tmp_path / "in" / name).parent, scenes(1), name.split("/")[-1])
    write_video(tmp_path / "in/one/a.mp4", scenes(2))
    (tmp_path / "in/._a.png").write_text("debris")
    originals = contents(tmp_path / "in")
    dronedet(f"{PREDICT} in/a.png --out in/drawn.png")
    for _ in range(2):
        outs = f"--out {folder} --out in/all.mp4 --out a.json"
        assert dronedet(f"{PREDICT} in {outs} --threshold 0")[0] == 0
    assert {row["file_name"] for row in rows_of(tmp_path / "a.json")} == {*names, "one/a.mp4"}
    assert originals.items() <= contents(tmp_path / "in").items()
    expected = [*(f"{name}.dronedet.jpg" for name in names), "one/a.mp4.dronedet.mp4"]
    assert set(tmp_path.rglob("*.dronedet.*")) == {tmp_path / folder / name for name in expected}
    assert times_of(tmp_path / "in/all.mp4") == [0, 40, 80, 120, 160, 200]


def test_bad_files_are_named_and_the_rest_are_processed(dronedet, tmp_path):
    write_frames(tmp_path / "in", scenes(2))
    cut(tmp_path / "in/1.png")
    cut(write_video(tmp_path / "in/cut.mkv", scenes(6), "ffv1", "gray"))
    for name in ("empty.jpg", "a.seq", "a.FFF", "a.csq", "a.raw"):
        (tmp_path / "in" / name).write_bytes(b"FFF\0" * 99 * name.startswith("a"))
    status, _, messages = dronedet(f"{PREDICT} in --out found.json --threshold 0")
    assert status == 1
    for cause in (
        "1.png cannot be read",
        "empty.jpg is not a PNG",
        "cut.mkv is cut off",
        "7 of the",
    ):
        assert cause in messages
    assert (messages.count("export it as 16-bit TIFF"), messages.count("ffmpeg -f")) == (3, 1)
    rows = rows_of(tmp_path / "found.json")
    assert {(r["file_name"], r.get("frame")) for r in rows} >= {("2.png", None), ("cut.mkv", 3)}
    assert dronedet(f"{PREDICT} in/1.png --out found.json")[0] == 1
    assert rows_of(tmp_path / "found.json") == rows


@pytest.mark.parametrize("out", ["a.json", "a.csv", "a.mp4", "a.png", "a.jpg"])
def test_an_earlier_output_is_replaced(dronedet, tmp_path, out):
    write_frames(tmp_path, scenes(1))
    versions = set()
    for threshold in (1, 0, 0.01):
        assert dronedet(f"{PREDICT} 1.png --out {out} --threshold {threshold}")[0] == 0
        versions.add((tmp_path / out).read_bytes())
    assert len(versions) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("images --out train.json", "something other than results"),
        ("images --out yolo.json", "something other than results"),
        ("images --out labels.json", "labels.partial.json exists"),
        ("images --out new.json --out sheet.csv", "something other than results"),
        ("images --out clip.mp4", "something other than results"),
        ("images/0.png --out images/1.png", "something other than results"),
        ("images/0.png --out mine", "0.png.dronedet.jpg exists"),
        ("images/0.png --out images/../images/0.png", "is the source"),
        ("clip.mp4 --out clip.mp4", "is the source"),
        ("clip.mp4 --out frame.png", "not one image"),
        ("images --out found.txt", "must end in .json, .csv"),
        ("images --out found.json --window 9 1", "the lower first"),
        ("mine --out found.json", "holds no images"),
    ],
)
def test_a_mistake_gets_one_sentence_and_costs_nothing(dronedet, tmp_path, arguments, message):
    write_coco(tmp_path, 2)
    write_coco(tmp_path, 1, "labels.partial.json")
    write_video(tmp_path / "clip.mp4", scenes(2))
    write_frames(tmp_path / "mine", scenes(1), "0.png.dronedet.jpg")
    (tmp_path / "yolo.json").write_text('[{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 1}]')
    (tmp_path / "sheet.csv").write_text("file_name,notes\n")
    before = contents(tmp_path)
    status, out, messages = dronedet(f"{PREDICT} {arguments}")
    assert (status, out, messages.count("\n")) == (1, "", 0)
    assert message in messages
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("cause", "status", "kept"), [("once", 130, 3), ("twice", 130, 2), ("memory", 1, 2)]
)
def test_ctrl_c_or_a_failure_keeps_the_results_so_far(
    dronedet, tmp_path, monkeypatch, cause, status, kept
):
    write_frames(tmp_path / "in", scenes(1))
    write_video(tmp_path / "in/clip.mp4", scenes(5))
    calls, predict = [], Detector.predict

    def stopping(*arguments, **options):
        calls.append(1)
        if len(calls) == 3 and cause == "memory":
            raise MemoryError
        for _ in range((len(calls) == 3) * (1 if cause == "once" else 2)):
            signal.raise_signal(signal.SIGINT)
        return predict(*arguments, **options)

    monkeypatch.setattr(Detector, "predict", stopping)
    outs = "--out a.json --out a.csv --out a.mp4 --out pictures"
    assert dronedet(f"{PREDICT} in {outs} --threshold 0")[0] == status
    assert {path.stem for path in tmp_path.glob("a.*")} == {"a.partial"}
    for name in ("a.partial.json", "a.partial.csv"):
        assert len({row.get("frame") for row in rows_of(tmp_path / name)}) == kept
    assert len(times_of(tmp_path / "a.partial.mp4")) == kept
    assert len(times_of(tmp_path / "pictures/clip.mp4.partial.dronedet.mp4")) == kept - 1
    assert "dronedet" in file_comment(tmp_path / "pictures/1.png.dronedet.jpg")
