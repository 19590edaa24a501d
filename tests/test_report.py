"""`dronedet report`, read in Chromium from a file, and the writing of a set's detections."""

import csv
import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from clips import write_video
from PIL import Image

from dronedet_core import Detector
from dronedet_core.analysis.comparison import open_contender
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.survey import Survey
from dronedet_core.data.dataset import Category
from dronedet_core.data.simulated import write_scenes
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.data.unlabelled import open_labelled_or_not
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.results import load_results
from dronedet_core.outputs.report import Report
from dronedet_core.outputs.set_detections import cover, write_detections

MODELS = "rt-detr-nano-sky", "gm-detr-nano-sky"
MARKUP = "<img src=x onerror=alert(1)>$x^2$"
BOX = [10, 12, 10, 12]


@contextmanager
def opened(browser, path, **options):
    """Fails if the report asks for anything, or if a picture is broken or has no description."""
    asked = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.alt)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not page.locator("script, [onerror]").count()
        yield page
    assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]


def table(page, name):
    rows = (row.split("\t") for row in page.locator(f"#{name} tbody tr").all_inner_texts())
    return {first: rest for first, *rest in rows}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("scenes"), SceneSettings(width=256, height=192)
    write_scenes((simulate_still(seed, settings) for seed in (1, 2)), folder, clip=False)
    return folder / "labels.json"


@pytest.fixture
def saved(tmp_path):
    """val.json with awkward names, and results that find all of it, or nothing."""
    names = [f"{MARKUP}.png", "=1+1.png"]
    for name in names:
        Image.linear_gradient("L").resize((100, 60)).save(tmp_path / name)
    rows = [{"image_id": n, "category_id": 1, "bbox": BOX} for n in range(2)]
    labels = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": rows,
        "categories": [{"id": 1, "name": MARKUP}],
    }
    files = {"val": labels, "<b>all": [row | {"score": 0.9} for row in rows], "none": []}
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))


def test_two_models_on_simulated_scenes(dronedet, browser, tmp_path, scenes):
    line = f"report {' '.join(MODELS)} {scenes} --rule iou --threshold-a 0.2 --cures"
    assert dronedet(line)[0] == 0
    dataset, detectors = open_dataset(scenes), [Detector.load(name) for name in MODELS]
    with opened(browser, tmp_path / "report.html") as page:
        header = page.inner_text("header")
        assert "2 simulated images" in header and "IoU ≥ 0.5" in header
        scores, causes = table(page, "scores"), table(page, "causes")
        for side, (detector, at) in enumerate(zip(detectors, (0.2, None), strict=True)):
            name, _, size, threshold = table(page, "models")["AB"[side]]
            assert (name, threshold) == (detector.name, f"{at or detector.threshold:g}")
            assert size == f"{detector.parameter_count / 1e6:.1f} M parameters"
            made = [
                match(detector.predict(f.read(), at), f, dataset.classes) for f in dataset.frames
            ]
            for row, kind in {
                "Found": "found",
                "False alarms": "false",
                "Missed": "missed",
            }.items():
                assert int(scores[row][side]) == sum(getattr(each, kind).sum() for each in made)
            assert 0 < int(scores["Missed"][side]) == sum(int(n[side]) for n in causes.values())
        ap50 = json.loads(dronedet(f"eval {MODELS[1]} {scenes} --json")[1])["AP50"]
        assert scores["AP50, by IoU ≥ 0.5"][1] == f"{100 * ap50:.1f}"
        assert page.locator("#charts img[alt*='cure']").count() == 1
        assert page.locator("#worst img").count() and page.locator("#frames img").count() == 4
        assert str(scenes.parent.parent) not in page.content()


@pytest.mark.parametrize("sides", [("<b>all", "none"), ("none", "none"), ("<b>all", "<b>all")])
def test_all_perfect_nothing_found_and_awkward_names(dronedet, browser, tmp_path, saved, sides):
    assert dronedet("report {}.json {}.json val.json".format(*sides))[0] == 0
    with opened(browser, tmp_path / "report.html") as page:
        perfect, scores = [side != "none" for side in sides], table(page, "scores")
        assert scores["AP, by IoU 0.5 to 0.95"] == ["100.0" if p else "0.0" for p in perfect]
        assert scores["Precision, %"] == ["100.0" if p else "n/a" for p in perfect]
        assert page.locator("#worst img").count() == 2 * perfect.count(False)
        assert page.inner_text("h1") == "{}.json against {}.json".format(*sides)
        assert MARKUP in page.inner_text("#frames") and "simulated" not in page.inner_text("body")


def test_it_is_light_dark_or_printed_as_asked(dronedet, browser, tmp_path, saved):
    dronedet("report none.json none.json val.json")
    ink = "Number(getComputedStyle(document.body).color.match(/\\d+/))"
    with opened(browser, tmp_path / "report.html", viewport={"width": 400, "height": 700}) as page:
        assert page.evaluate(ink) < 50
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(ink) > 200
        page.emulate_media(media="print")
        assert page.evaluate(ink) < 50


def test_a_black_hot_video_with_no_labels(dronedet, browser, tmp_path):
    pixels = 255 - simulate_still(15).pixels[:256, :320]
    frames = open_labelled_or_not(write_video(tmp_path / "a.mp4", [pixels] * 2)).frames
    assert dronedet(f"report {' '.join(MODELS)} a.mp4 --polarity black-hot")[0] == 0
    found = [
        sum(len(Detector.load(name).predict(255 - f.read())) for f in frames) for name in MODELS
    ]
    with opened(browser, tmp_path / "report.html") as page:
        assert all(found) and table(page, "scores")["Detections"] == list(map(str, found))
        assert "with no labels, read as black-hot" in page.inner_text("#data")
        assert not page.locator("#charts, #worst").count()


def test_a_checkpoints_polarity_is_the_default(dronedet, tmp_path):
    detector = Detector.load(MODELS[1])
    detector.header = detector.header.model_copy(update={"training": {"polarity": "black-hot"}})
    detector.save(tmp_path / "dark.safetensors")
    Image.new("L", (64, 48)).save(tmp_path / "a.png")
    for flag, dark in (("", True), ("--polarity white-hot", False)):
        status, _, said = dronedet(f"report {MODELS[0]} dark.safetensors a.png {flag}")
        assert status == 0 and ("learned from black-hot" in said) == dark
        assert ("read as black-hot" in (tmp_path / "report.html").read_text()) == dark


def test_only_an_earlier_report_is_replaced(dronedet, tmp_path, saved):
    (tmp_path / "index.html").write_text("<p>mine</p>")
    (tmp_path / "folder.html").mkdir()
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    for out in ("index.html", "folder.html", "val.json"):
        status, _, said = dronedet(f"report none.json none.json val.json --out {out}")
        assert status == 1 and said.startswith(f"Error: {out} ")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    for side in ("none", "<b>all"):
        assert dronedet(f"report {side}.json none.json val.json")[0] == 0
    assert "&lt;b&gt;all" in (tmp_path / "report.html").read_text()


def test_an_unreadable_image_is_named_and_left_out(dronedet, tmp_path, saved):
    cut = tmp_path / "=1+1.png"
    cut.write_bytes(cut.read_bytes()[:45])
    status, _, said = dronedet("report none.json none.json val.json")
    assert status == 1 and "=1+1.png cannot be read" in said
    page = (tmp_path / "report.html").read_text()
    assert "left out as unreadable: 1 (such as =1+1.png)" in page and str(tmp_path) not in page


def test_a_second_report_runs_no_model(scenes, tmp_path, monkeypatch):
    contenders = [open_contender(MODELS[0])] * 2
    surveys = [Survey(open_dataset(scenes))] * 2
    assert list(cover(contenders, surveys)) == [0, 1]
    monkeypatch.setattr(Detector, "_read", lambda *_: pytest.fail("a model ran"))
    assert not list(cover(contenders, surveys))
    Report(contenders, surveys, (0.1, 0.9), "iou").write(tmp_path / "report.html")
    assert "<td>0.9</td>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_detections_are_written_in_the_files_own_pixels_and_frames(tmp_path, suffix):
    video = open_labelled_or_not(write_video(tmp_path / "a#1.mp4", np.zeros((3, 48, 64), np.uint8)))
    dataset = replace(video, frames=[replace(f, origin=(100, 50)) for f in video.frames])
    boxes, zeros = np.array([[1.0, 2, 4, 6], [0, 0, 1, 1]]), np.zeros(2, np.int64)
    found = Detections(boxes, np.array([0.9, 0.1]), zeros, zeros, (Category(id=7, name="=1+1"),))
    write_detections(path := tmp_path / f"found.{suffix}", dataset, {2: found}, 0.5)
    if suffix == "json":
        (row,) = json.loads(path.read_text())
        assert (row["file_name"], row["frame"], row["time"]) == ("a#1.mp4", 3, 0.08)
        assert row["bbox"] == [101, 52, 3, 4]
    else:
        _, row = csv.reader(path.read_text("utf-8-sig").splitlines())
        assert row[:7] == ["a#1.mp4", "3", "0.08", "7", "'=1+1", "101.0", "52.0"]
    assert load_results(path, dataset).detections[2].boxes.tolist() == [[1, 2, 4, 6]]
