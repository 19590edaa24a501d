"""The Stress tab, in Chromium."""

import re

from browser import counts, open_tab, picture, redrawn, set_threshold, upload, wait_for_pictures
from PIL import Image
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.stress import Stress, stressed, stressed_pixels
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.plots.stress_charts import HEIGHT, WIDTH
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import OPENING_SCENE


def expect_counts(page, frame, classes, stress):
    frame = stressed(frame, stress)
    for side, model in zip("ab", OPENING_PAIR, strict=True):
        matches = match(Detector.load(model).predict(frame.read()), frame, classes, "centre")
        words = (f"{getattr(matches, kind).sum()} {kind}" for kind in ("found", "false", "missed"))
        line = page.locator(f"#stress-words-{side} .counts")
        expect(line).to_contain_text(re.compile("^" + " ".join(words)))


def open_stress(page):
    open_tab(page, "Stress")
    wait_for_pictures(page, "stress")


def press(page, name):
    page.locator("#tab-stress").get_by_role("button", name=name, exact=True).click()


def test_sliders_stress_a_simulated_scene(page):
    scene = as_frame(simulate_still(OPENING_SCENE))
    open_stress(page)
    clean = counts(page, "b", "stress")
    page.get_by_label("range slider for Blur").fill("1.5")
    page.get_by_label("range slider for Distance").fill("1.5")
    expect_counts(page, scene, CLASSES, Stress(blur=1.5, distance=1.5))
    assert counts(page, "b", "stress")["found"] < clean["found"]
    expect(page.locator("#stress-reading")).to_contain_text(f"B finds {clean['found']} with")
    press(page, "Reset")
    expect_counts(page, scene, CLASSES, Stress())

    press(page, "Draw curves")
    press(page, "Cancel")
    expect(page.locator("#stress-start")).to_be_enabled()
    expect(page.locator("#stress-reading")).to_contain_text(re.compile("Unfinished|Press Draw"))


def test_a_real_frame_is_stressed(real_page, real_swarm):
    data = open_dataset(real_swarm)
    open_stress(real_page)
    real_page.get_by_label("range slider for Noise").fill("12")
    real_page.get_by_label("range slider for Contrast (×)").fill("0.5")
    real_page.get_by_label("Invert polarity").check()
    stress = Stress(noise=12, contrast=0.5, inverted=True)
    expect_counts(real_page, data.frames[0], data.classes, stress)


def test_curves_of_an_unlabelled_image_follow_the_threshold_and_lead_to_a_point(page, tmp_path):
    pixels = simulate_still(
        1, SceneSettings("formation-shapes", "sky", 8, 192, 128, (8, 10))
    ).pixels
    Image.fromarray(pixels).save(tmp_path / "small.png")
    upload(page, tmp_path / "small.png")
    expect(page.locator("#compare-reading")).to_contain_text("small.png")
    open_stress(page)
    press(page, "Draw curves")
    expect(page.locator("#stress-reading b")).to_have_text(re.compile("^The image has no labels"))
    before = picture(page, "stress-curves")
    with redrawn(page, "stress-curves"):
        set_threshold(page, "a", 1)
    changed = (picture(page, "stress-curves") != before).any(-1)
    assert changed[120:].any() and not changed[:75, changed.shape[1] // 2 :].any()

    chart = page.locator("#stress-curves img")
    box = chart.bounding_box()
    chart.click(position={"x": box["width"] * 430 / WIDTH, "y": box["height"] * 150 / HEIGHT})
    expect(page.get_by_label("number input for Blur")).to_have_value("5")
    blurred = stressed_pixels(pixels[..., None], Stress(blur=5))
    found = Detector.load(OPENING_PAIR[1]).predict(blurred)
    expect(page.locator("#stress-words-b .count")).to_have_text(f"{len(found)} detected")
