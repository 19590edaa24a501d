"""The explorer as its users see it, in Chromium."""

import io
import json
import re

import numpy as np
import pytest
from browser import browser_at, counts, explorer, set_threshold, upload, visit, wait_for_pictures
from PIL import Image, ImageColor
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.plots.marks import FOUND, MISSED
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.subjects import OPENING_SEED

MARKUP = "<img src=x onerror=alert(1)>"
SCENE = as_frame(simulate_still(OPENING_SEED))


@pytest.fixture(scope="module")
def browser(chromium):
    with browser_at(chromium) as browser:
        yield browser


@pytest.fixture(scope="module")
def address(browser):
    with explorer() as address:
        yield address


@pytest.fixture
def page(browser, address):
    with visit(browser, address) as page:
        yield page


def expected(model, frame, classes=CLASSES, rule="centre"):
    matches = match(Detector.load(model).predict(frame.read()), frame, classes, rule)
    return {name: getattr(matches, name).sum() for name in ("found", "false", "missed")}


def shows(page, side, mark):
    """Whether the picture has this mark's colour below its legend."""
    source = page.locator(f"#picture-{side} img").evaluate("image => image.src")
    picture = np.array(Image.open(io.BytesIO(page.request.get(source).body())))
    return (picture[60:] == ImageColor.getrgb(mark.colour)).all(-1).any()


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).click()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_opens_on_a_result_that_fits_a_laptop(browser, address, scheme):
    with visit(browser, address, color_scheme=scheme) as page:
        expect(page.locator("#caption")).to_contain_text(f"Simulated scene {OPENING_SEED}")
        assert page.locator("body.dark").count() == (scheme == "dark")
        for side, model in zip("ab", OPENING_PAIR, strict=True):
            assert counts(page, side) == expected(model, SCENE)
            assert counts(page, side)["found"] and shows(page, side, FOUND)
            words = re.compile(r"by centre in box\s+\d+ ms per frame")
            expect(page.locator(f"#counts-{side}")).to_contain_text(words)
            box = page.locator(f"#picture-{side}").bounding_box()
            assert box["x"] + box["width"] <= 1366 and box["y"] + box["height"] <= 768
            assert box["width"] > 600 and box["height"] > 450


def test_a_threshold_changes_its_own_side_alone(page):
    other = page.locator("#counts-b").inner_text()
    for value in (0.1, 0.9, 0.3):
        set_threshold(page, "a", value)
    page.get_by_label("number input for Threshold A").fill("5")  # too high, so taken as 1
    words = re.compile(rf"^0 found 0 false {len(SCENE.objects)} missed")
    expect(page.locator("#counts-a .counts")).to_contain_text(words)
    assert shows(page, "a", MISSED) and not shows(page, "a", FOUND)
    assert page.locator("#counts-b").inner_text() == other


def test_the_rule_and_the_scene_can_be_changed(page):
    page.get_by_label("IoU").click()
    page.get_by_role("button", name="Next").click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#caption")).to_contain_text(f"scene {OPENING_SEED + 2}")
    expect(page.locator("#counts-b")).to_contain_text("by IoU ≥ 0.5")
    scene = as_frame(simulate_still(OPENING_SEED + 2))
    assert counts(page, "b") == expected(OPENING_PAIR[1], scene, rule="iou")


def test_uploads_good_and_bad(page, tmp_path):
    (tmp_path / "notes.png").write_text("not a picture")
    upload(page, tmp_path / "notes.png")
    expect(page.locator("#notice p")).to_have_text(re.compile(r"^notes\.png is not a PNG.*\.$"))

    # A band of raw counts this narrow would be flat if it were cut to 8 bits.
    Image.fromarray(SCENE.read()[..., 0].astype(np.uint16) + 7168).save(tmp_path / "raw.png")
    upload(page, tmp_path / "raw.png")
    expect(page.locator("#caption")).to_contain_text("raw.png")
    expect(page.locator("#notice p")).to_have_count(0)
    found = Detector.load(OPENING_PAIR[0]).predict(tmp_path / "raw.png")
    assert len(found) and counts(page, "a") == {"detected": len(found)}

    Image.new("RGB", (90, 70)).save(tmp_path / "second.jpg")
    upload(page, tmp_path / "second.jpg")
    expect(page.locator("#caption")).to_contain_text("second.jpg, 90×70")


def test_visitors_are_kept_apart(browser, address, page, tmp_path):
    Image.new("L", (64, 64)).save(tmp_path / "private.png")
    upload(page, tmp_path / "private.png")
    set_threshold(page, "a", 1)
    expect(page.locator("#caption")).to_contain_text("private.png")
    with visit(browser, address) as other:
        assert counts(other, "a") == expected(OPENING_PAIR[0], SCENE)
        other.get_by_label("Your image").click()
        expect(other.locator("#notice")).to_contain_text("Upload an image")
        expect(other.locator(".picture img")).to_have_count(0)
        other.get_by_label("Simulated").click()
        wait_for_pictures(other)
    expect(page.locator("#caption")).to_contain_text("private.png")


def test_given_runs_and_data_with_awkward_names(browser, tmp_path):
    runs = [tmp_path / folder / MARKUP for folder in "ab"]
    for run, threshold in zip(runs, (0.0, 0.77), strict=True):
        run.mkdir(parents=True)
        detector = Detector.create("rt-detr-nano", [MARKUP, f"{MARKUP} 2"])
        detector.header = detector.header.model_copy(update={"threshold": threshold})
        detector.save(run / "model.safetensors")
    names = [f"{MARKUP}.png", f"{MARKUP} broken.png"]
    Image.new("L", (96, 64)).save(tmp_path / names[0])
    (tmp_path / names[1]).write_text("not a picture")
    labels = {
        "images": [
            {"id": n, "file_name": name, "width": 96, "height": 64} for n, name in enumerate(names)
        ],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [9, 9, 6, 6]}],
        "categories": [{"id": 1, "name": MARKUP}],
    }
    (tmp_path / "val.json").write_text(json.dumps(labels))

    with explorer(*runs, "--data", tmp_path) as address, visit(browser, address) as page:
        expect(page.locator("#caption")).to_contain_text(names[0])
        expect(page.locator("#counts-a")).to_contain_text(MARKUP)
        choose(page, "Model A", f"b/{MARKUP}")
        expect(page.get_by_label("number input for Threshold A")).to_have_value("0.77")
        expect(page.locator("#counts-a")).to_contain_text("0 found 0 false 1 missed")
        assert not page.locator("img[onerror]").count()
        choose(page, "Image", names[1])
        expect(page.locator("#notice")).to_contain_text(f"{names[1]} is not a PNG")
        assert not page.locator("img[onerror]").count()
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#caption")).to_contain_text(names[0])


def test_it_opens_on_a_real_swarm_and_browses_it(browser, real_swarm):
    data = open_dataset(real_swarm)
    with explorer("--data", real_swarm) as address, visit(browser, address) as page:
        expect(page.locator("#caption")).to_contain_text("1 of 4")
        assert counts(page, "b")["found"] and shows(page, "b", FOUND)
        choose(page, "Image", data.frames[2].name)
        expect(page.locator("#caption")).to_contain_text("3 of 4")
        assert counts(page, "b") == expected(OPENING_PAIR[1], data.frames[2], data.classes)
