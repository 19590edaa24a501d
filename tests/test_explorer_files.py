"""What users bring to the page, at the start or as uploads, and who can see it."""

import json
import os
import re
import subprocess

import httpx
import numpy as np
import pytest
from browser import (
    choose,
    confined,
    counts,
    expect_counts,
    explorer,
    open_tab,
    set_threshold,
    upload,
    visit,
    wait_for_pictures,
)
from clips import write_video
from launch import running
from mirror import made_up, serving
from PIL import Image
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.data.simulator import simulate_still
from dronedet_core.data.video import Clip
from dronedet_explorer.guard import CALLS_NOBODY
from dronedet_explorer.shelf import OPENING_PAIR

MARKUP = "<img src=x onerror=alert(1)>"
PIXELS = simulate_still(15).pixels[:256, :320]


def write_set(folder, names, classes):
    """The first image holds one object, of the second class if there is one."""
    folder.mkdir(exist_ok=True)
    for name in names:
        Image.new("L", (100, 60)).save(folder / name)
    labels = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [{"image_id": 0, "category_id": 2, "bbox": [10, 12, 10, 12]}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
    }
    (folder / "val.json").write_text(json.dumps(labels))
    return folder / "val.json"


def options(page, label):
    page.get_by_role("combobox", name=label, exact=True).click()
    expect(page.get_by_role("option").first).to_be_visible()
    names = [name.strip("✓ \n") for name in page.get_by_role("option").all_inner_texts()]
    page.locator("#brand").click()
    expect(page.get_by_role("option")).to_have_count(0)
    return names


def test_bad_uploads_leave_the_page_working_and_deep_images_keep_their_depth(page, tmp_path):
    for name, words in {"notes.png": "is not a PNG", "yolo.pt": "is not a whole"}.items():
        (tmp_path / name).write_text("words")
        upload(page, tmp_path / name)
        expect(page.locator("#notice p:visible")).to_have_text(re.compile(rf"^{name} {words}.*\.$"))
    # A band of raw counts this narrow would be flat if it were cut to 8 bits.
    Image.fromarray(PIXELS.astype(np.uint16) + 7168).save(tmp_path / "raw.png")
    upload(page, tmp_path / "raw.png")
    expect(page.locator("#compare-reading")).to_contain_text("raw.png, 320×256")
    expect(page.locator("#notice p")).to_have_count(0)
    found = Detector.load(OPENING_PAIR[0]).predict(tmp_path / "raw.png")
    assert len(found) and counts(page, "a") == {"detected": len(found)}
    page.get_by_role("button", name="Equalise").click()
    expect(page.locator("#notice p:visible")).to_contain_text("only on images with labels")
    expect(page.get_by_role("button", name="Equalise")).to_be_enabled()


def test_an_uploaded_video_and_checkpoint(page, tmp_path):
    video = write_video(tmp_path / "flight.mp4", np.stack([PIXELS] * 3))
    detector = Detector.load("rt-detr-nano-sky")
    detector.header = detector.header.changed({"threshold": 0.23})
    detector.save(tmp_path / "mine.safetensors")
    upload(page, video, tmp_path / "mine.safetensors")
    expect(page.locator("#count")).to_have_text("of 3")
    expect(page.get_by_role("combobox", name="Model B")).to_have_value("mine")
    expect(page.get_by_label("number input for Threshold B")).to_have_value("0.23")
    expect(page.locator("#compare-reading")).to_contain_text("flight.mp4#1")
    expect_counts(page, "b", {"detected": len(detector.predict(Clip(video).frame(0)))})


def test_labels_follow_their_images_and_yolos_results_take_a_side(page, tmp_path):
    labels = write_set(tmp_path, ["a.png", "b.png"], ["kite", "bird"])
    upload(page, tmp_path / "a.png", tmp_path / "b.png")
    expect(page.locator("#compare-words-a")).to_contain_text("no labels to match")
    upload(page, labels)
    expect(page.locator("#compare-words-a")).to_contain_text("1 missed")

    # Class 1 is the bird if Ultralytics counted from 0, and the kite if from 1.
    rows = [{"image_id": "a", "category_id": 1, "bbox": [10, 12, 10, 12], "score": 0.9}]
    (tmp_path / "predictions.json").write_text(json.dumps(rows))
    upload(page, tmp_path / "predictions.json")
    expect(page.locator("#notice p:visible")).to_contain_text(
        "“classes from 0” or “classes from 1”"
    )
    assert "--" not in page.locator("#notice").inner_text()
    choose(page, "Model B", "predictions.json, classes from 0")
    expect_counts(page, "b", {"found": 1, "false": 0, "missed": 0})
    expect(page.locator("#strip .tile")).to_have_text(["only B"])
    choose(page, "Model B", "predictions.json, classes from 1")
    expect_counts(page, "b", {"found": 0, "false": 1, "missed": 1})


def test_visitors_are_kept_apart(browser, address, page, tmp_path):
    opening = counts(page, "a")
    Image.new("L", (64, 64)).save(tmp_path / "private.png")
    Detector.load("rt-detr-nano-sky").save(tmp_path / "private.safetensors")
    upload(page, tmp_path / "private.png", tmp_path / "private.safetensors")
    expect(page.locator("#compare-reading")).to_contain_text("private.png")
    set_threshold(page, "a", 1)
    with visit(browser, address) as other:
        assert counts(other, "a") == opening
        listed = options(other, "Source") + options(other, "Model B")
        assert "Simulated clip" in listed and "private" not in str(listed) + other.inner_text(
            "body"
        )
        choose(other, "Source", "Simulated clip")
        expect(other.locator("#compare-reading")).to_contain_text("clip#1")
    assert "private.png" in options(page, "Source")
    expect(page.locator("#compare-reading")).to_contain_text("private.png")


def test_the_server_hands_out_no_other_file_and_calls_nobody(address, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    with httpx.Client(trust_env=False) as client, serving(made_up) as other:
        for path in (tmp_path / "private.txt", "pyproject.toml"):
            assert client.get(f"{address}gradio_api/file={path}").status_code == 403
        answer = client.get(f"{address}gradio_api/file={other.url}/a.png")
        assert (answer.status_code, answer.text, other.asked) == (403, CALLS_NOBODY, [])
        assert client.get(address, headers={"Host": "localhost"}).status_code == 200
        assert client.get(address, headers={"Host": "elsewhere.invalid"}).status_code == 400


@pytest.fixture(scope="module")
def given(browser, tmp_path_factory):
    """An explorer started on runs, results and data with awkward names, beside a mirror."""
    folder = tmp_path_factory.mktemp("the server's files")
    runs = [folder / parent / MARKUP for parent in "ab"]
    for run, threshold in zip(runs, (0.0, 0.77), strict=True):
        detector = Detector.create("rt-detr-nano", [MARKUP, f"{MARKUP} 2"])
        detector.header = detector.header.changed({"threshold": threshold})
        detector.save(run / "model.safetensors")
    detector.save(runs[0] / "best.safetensors")
    labels = write_set(folder / "set", [f"{MARKUP}.png", "cut.png"], [f"{MARKUP} 2", MARKUP])
    cut = folder / "set/cut.png"
    cut.write_bytes(cut.read_bytes()[:45])
    (folder / "yolo/labels").mkdir(parents=True)
    (folder / f"yolo/labels/{MARKUP}.txt").write_text("1 0.15 0.3 0.1 0.2 0.8\n")
    video = write_video(folder / "flight.mp4", np.stack([PIXELS] * 2))
    with serving(made_up) as mirror:
        own = {"DRONEDET_MIRROR": mirror.url, "DRONEDET_CACHE": str(folder / "cache")}
        env = os.environ | own | {"no_proxy": "127.0.0.1"}
        with explorer(
            *runs, folder / "yolo", "--data", labels, "--data", video, env=env
        ) as address:
            yield address, mirror


def test_runs_results_and_data_given_at_the_start(browser, given):
    with visit(browser, given[0]) as page:
        expect(page.locator("#compare-reading")).to_contain_text(f"{MARKUP}.png")
        expect(page.locator("#compare-words-a")).to_contain_text(MARKUP)
        choose(page, "Model A", f"{MARKUP}/best")
        expect(page.get_by_label("number input for Threshold A")).to_have_value("0.77")
        choose(page, "Model B", "yolo")
        expect_counts(page, "b", {"found": 1, "false": 0, "missed": 0})
        page.get_by_role("button", name="Next", exact=True).click()
        expect(page.locator("#notice p")).to_have_text(re.compile(r"^cut\.png cannot be read"))
        open_tab(page, "Errors")
        page.locator("#errors-start").click()
        expect(page.locator("#errors-scope")).to_contain_text("cut.png")
        assert "server's files" not in page.content()
        open_tab(page, "Compare")
        choose(page, "Source", "flight.mp4")
        expect(page.locator("#notice")).to_contain_text("yolo names no image of flight.mp4")
        assert not page.locator("img[onerror]").count()
        choose(page, "Model B", OPENING_PAIR[1])
        expect(page.locator("#compare-reading")).to_contain_text("flight.mp4#1")


def test_the_real_sample_fails_in_a_sentence_and_then_arrives(browser, given):
    address, mirror = given
    with visit(browser, address) as page:
        assert not mirror.asked
        button = page.get_by_role("button", name="Download a real sample")
        mirror.files = lambda *_: None
        button.click()
        expect(page.locator("#notice [role=alert]:visible")).to_contain_text(
            "127.0.0.1 answered 404"
        )
        mirror.files = made_up
        button.click()
        expect(page.get_by_role("combobox", name="Source")).to_have_value("Real sample: hit-uav")
        expect(page.locator("#compare-reading")).to_contain_text("64×48")
        expect(page.locator(".toast-wrap")).to_contain_text("hit-uav sample is from Suo et al.")


def test_a_password_guards_the_page_and_a_stop_in_mid_job_is_clean(browser, tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with (
        running("--password", "sésame", env=env, stderr=subprocess.PIPE) as (address, server),
        confined(browser, address) as page,
    ):
        page.get_by_label("username").fill("anyone")
        page.get_by_label("password").fill("wrong")
        page.get_by_role("button", name="Login").click()
        expect(page.get_by_text("Incorrect Credentials")).to_be_visible()
        for path in ("config", "gradio_api/file=a.png"):
            assert page.request.get(address + path).status == 401
        page.get_by_label("username").fill("anyone")
        page.get_by_label("password").fill("sésame")
        page.get_by_role("button", name="Login").click()
        wait_for_pictures(page)

        page.get_by_role("button", name="Equalise").click()
        expect(page.locator("#notice progress")).to_have_attribute("value", re.compile("[1-9]"))
        assert list(tmp_path.glob("dronedet-*"))
        server.terminate()
        assert (server.wait(), server.stderr.read()) == (0, "")
    assert not list(tmp_path.glob("dronedet-*"))
