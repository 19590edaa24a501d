"""What holds from one tab, or one choice, to the next, in Chromium."""

import re

from browser import choose, click_spot, open_tab, upload, wait_for_pictures
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.analysis.why_missed import why_missed
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import simulated_scenes


def test_queries_follows_the_query_that_a_card_names(page):
    source = simulated_scenes()
    frame, classes = source.dataset.frames[source.opening], source.dataset.classes
    detectors = list(map(Detector.load, OPENING_PAIR))
    traces = [(each.trace(frame.read()), each.threshold) for each in detectors]
    whys = [
        [why_missed(trace, frame, classes, row, threshold, "centre") for trace, threshold in traces]
        for row in range(len(frame.objects))
    ]
    named = [pair for pair in whys if all(why.steps for why in pair)]
    weakest = min(named, key=lambda pair: min(why.steps[-1].score for why in pair))
    left, top, right, bottom = weakest[0].box
    open_tab(page, "Errors")
    wait_for_pictures(page, "errors", 1)
    click_spot(page, "errors-picture", frame.read(), ((left + right) / 2, (top + bottom) / 2))
    expect(page.locator("#errors-cards .story")).to_have_text([why.sentence for why in weakest])
    open_tab(page, "Queries")
    for side, why in zip("ab", weakest, strict=True):
        expect(page.locator(f"#queries-path-{side} th").first).to_have_text(f"Query {why.query}")


def test_a_job_says_when_it_is_for_an_earlier_choice(page):
    open_tab(page, "Stress")
    page.locator("#stress-start").click()
    status = page.locator("#stress-status")
    expect(status).to_have_text("Stressing this image")
    choose(page, "Polarity", "Black-hot")
    expect(status).to_contain_text("for the earlier choice")
    page.locator("#stress-cancel").click()
    expect(page.locator("#stress-start")).to_be_enabled()


def test_pictures_of_an_earlier_choice_fade_until_they_are_replaced(page):
    picture, held = page.locator("#compare-picture-a img"), []
    expect(page.locator("body")).not_to_have_class(re.compile("redrawing"))
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    page.get_by_role("button", name="Next").click()
    expect(picture).to_have_css("opacity", "0.35")
    held[0].continue_()
    expect(page.locator("#compare-reading")).to_contain_text("000016")
    expect(picture).to_have_css("opacity", "1")


def test_the_rule_is_named_beside_the_lesser_counts(page):
    choose(page, "Rule", "IoU")
    expect(page.locator("#strip .key")).to_contain_text("by IoU")
    open_tab(page, "Stress")
    expect(page.locator("#stress-reading b")).to_contain_text("by IoU")


def test_a_file_past_the_upload_limit_is_refused_and_the_page_goes_on(page, tmp_path):
    with (tmp_path / "long.mp4").open("wb") as file:
        file.truncate(501 * 2**20)
    upload(page, tmp_path / "long.mp4")
    expect(page.locator(".toast-body")).to_contain_text("500")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#compare-reading")).to_contain_text("000016")
