"""The Errors tab, in Chromium."""

import re

import numpy as np
import pytest
from browser import (
    choose,
    click_spot,
    counts,
    explorer,
    open_tab,
    picture,
    redrawn,
    set_threshold,
    upload,
    visit,
    wait_for_pictures,
)
from PIL import Image
from playwright.sync_api import expect
from test_survey import write_set

from dronedet_core import Detector
from dronedet_core.analysis.contrast import local_contrast
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.why_missed import why_missed
from dronedet_core.data.sources import open_dataset
from dronedet_core.plots.lens import Layout
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import simulated_scenes

CROPS = "#errors-crops .tiles .tile"


def view(page, name):
    page.locator("#errors-view").get_by_text(name, exact=True).click()


@pytest.fixture
def fresh_page(browser, real_swarm):
    """Visitors share analyses, so on the common server an earlier test may have saved a click."""
    with explorer(*OPENING_PAIR, "--data", real_swarm) as address, visit(browser, address) as page:
        yield page


def test_the_worst_miss_and_its_cause_are_three_clicks_away(fresh_page, real_swarm):
    page, dataset = fresh_page, open_dataset(real_swarm)
    detectors = list(map(Detector.load, OPENING_PAIR))
    contrasts = [local_contrast(f.read(), f.objects.boxes) for f in dataset.frames]
    analyses = [
        Analysis(
            [each.predict(f.read(), 0.001) for f in dataset.frames], dataset, "centre", contrasts
        )
        for each in detectors
    ]
    worst = analyses[0].errors(detectors[0].threshold).where("miss")[0]
    frame = dataset.frames[worst.frame]

    for target in ("[role=tab]:text-is('Errors')", "#errors-start", CROPS):
        expect(page.locator(target).first).to_be_in_viewport(ratio=0.99)
        page.locator(target).first.click()

    for card, detector in enumerate(detectors):
        trace = detector.trace(frame.read())
        why = why_missed(trace, frame, dataset.classes, worst.object, detector.threshold, "centre")
        shown = page.locator("#errors-cards .card").nth(card)
        expect(shown.locator(".story")).to_have_text(why.sentence)
        expect(shown.locator("h3")).to_contain_text(why.verdict, ignore_case=True)
        expect(shown.locator(".story")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#errors-cards .card").first.locator(".cures .chip")).to_have_count(3)
    expect(page.get_by_label("Image number")).to_have_value(str(worst.frame + 1))
    assert page.evaluate("document.documentElement.scrollHeight") <= 768

    for side, analysis, detector in zip("ab", analyses, detectors, strict=True):
        due = analysis.counts(detector.threshold)
        assert counts(page, side, "errors") == {
            "found": due.found,
            "false": due.false,
            "missed": due.missed,
        }
        expect(page.locator(f"#errors-words-{side}")).to_contain_text("by centre in box")
    choose(page, "Errors of", "A right, B wrong")
    a, b = (each.found(d.threshold) for each, d in zip(analyses, detectors, strict=True))
    expect(page.locator("#errors-crops .pager b")).to_have_text(str((a & ~b).sum()))
    page.locator("#errors-best-b").click()
    expect(page.get_by_label("number input for Threshold B")).to_have_value(
        str(analyses[1].best_threshold)
    )

    set_threshold(page, "a", 1)
    choose(page, "Errors of", "A's errors")
    expect(page.locator("#errors-crops .pager")).to_contain_text(f"1–25 of {len(a)}")
    page.get_by_label("Lesser errors").click()
    expect(page.locator("#errors-crops .pager")).to_contain_text("26–")
    choose(page, "Errors by size", "9 to 16 px")
    areas = np.concatenate([each.objects.areas for each in dataset.frames])
    due = ((areas > 9**2) & (areas <= 16**2)).sum()
    expect(page.locator("#errors-crops .pager b")).to_have_text(str(due))


def test_a_cancelled_pass_shows_its_part_in_every_view(page):
    source, detector = simulated_scenes(), Detector.load(OPENING_PAIR[0])
    frame, classes = source.dataset.frames[source.opening], source.dataset.classes
    row = np.flatnonzero(~match(detector.predict(frame.read()), frame, classes, "centre").missed)[0]
    open_tab(page, "Errors")
    wait_for_pictures(page, "errors", 1)
    click_spot(page, "errors-picture", frame.read(), frame.objects.boxes[row].reshape(2, 2).mean(0))
    expect(page.locator("#errors-cards h3").first).to_have_text("Found")

    with redrawn(page, "errors-picture"):
        choose(page, "Polarity", "Black-hot")  # visitors share results, and no other test has these
    page.locator("#errors-start").click()
    expect(page.locator("#errors-start-status")).to_contain_text(re.compile(r"[1-9]\d* of 40"))
    page.get_by_role("button", name="Cancel analysis").click()
    expect(page.locator("#errors-scope")).to_contain_text("Partial result")
    done = int(re.search(r"(\d+) of 40", page.locator("#errors-scope").inner_text())[1])
    expect(page.locator("#errors-start")).to_contain_text(f"Continue: {40 - done} image")

    view(page, "AP")
    expect(page.locator("#errors-charts img")).to_have_count(3)
    for name, charts in {"Curves": 3, "Recall": 3, "Confusion": 2, "Causes": 2}.items():
        with redrawn(page, "errors-chart-1"):
            view(page, name)
        expect(page.locator("#errors-charts img")).to_have_count(charts)
        expect(page.locator("#errors-reading")).to_be_in_viewport(ratio=0.99)
    before = picture(page, "errors-chart-1")
    with redrawn(page, "errors-chart-1"):
        set_threshold(page, "a", 0.02)  # in the wrong polarity, a higher one has nothing to lose
    assert (picture(page, "errors-chart-1")[200:] != before[200:]).any()


def test_uploads_with_and_without_labels(page, tmp_path):
    write_set(tmp_path, 3)
    pixels = np.array(Image.open(tmp_path / "0.png"))[..., None]
    open_tab(page, "Errors")
    wait_for_pictures(page, "errors", 1)
    upload(page, tmp_path / "0.png")
    expect(page.locator("#errors-name")).to_have_text("0.png")
    expect(page.locator("#errors-list")).to_be_hidden()
    width = Layout.of(pixels).width
    expect(page.locator("#errors-picture img")).to_have_js_property("naturalWidth", width)
    expect(page.locator("#errors-reading")).to_contain_text("With no labels")
    click_spot(page, "errors-picture", pixels, (104, 82))
    card = page.locator("#errors-cards .card").first
    expect(card.locator("h3")).to_contain_text("Missed")
    expect(card.locator(".cures .passed").first).to_contain_text("the other polarity")
    set_threshold(page, "a", 1)
    card.get_by_role("button", name="Try the cures on it").click()
    expect(card.locator(".cures")).to_contain_text("No cure")

    markup = "<img src=x onerror=alert(1)>"
    labels = (tmp_path / "val.json").read_text().replace("drone", markup)
    (tmp_path / "val.json").write_text(labels.replace("[38, 38,", "[8, 108,"))
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:300])
    set_threshold(page, "a", 0.3)
    upload(page, *tmp_path.iterdir())
    page.get_by_role("button", name="Analyse 3 images").click()
    expect(page.locator("#errors-scope")).to_contain_text("Skipped 1 unreadable: 1.png")
    choose(page, "Errors by class", markup)
    page.locator(CROPS).first.click()
    expect(page.locator("#errors-cards .asked")).to_contain_text(markup)
    choose(page, "Errors by class", "Any class")
    choose(page, "Errors by kind", "False alarms")
    page.locator(CROPS, has_text="background").first.click()
    expect(card.locator("h3")).to_have_text("False alarm: background")
    view(page, "Causes")
    page.locator("#errors-cure").click()
    expect(page.locator("#errors-cure")).to_be_hidden()
    expect(page.locator("img[src=x]")).to_have_count(0)
