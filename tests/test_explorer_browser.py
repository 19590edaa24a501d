"""The page's controls and the Compare tab, in Chromium."""

import re
from functools import cache

import numpy as np
import pytest
from browser import (
    choose,
    click_spot,
    counts,
    eventually,
    expect_counts,
    picture,
    redrawn,
    set_threshold,
    visit,
)
from numpy.lib.stride_tricks import sliding_window_view
from PIL import ImageColor
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.plots.lens import palette
from dronedet_core.plots.marks import FOUND, MISSED
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import OPENING_SCENE

SCENE = as_frame(simulate_still(OPENING_SCENE), OPENING_SCENE)
load = cache(Detector.load)


def matches(model, frame, rule="centre", threshold=None, **reading):
    return match(load(model).predict(frame.read(), threshold, **reading), frame, CLASSES, rule)


def expected(*arguments, **options):
    made = matches(*arguments, **options)
    return {name: getattr(made, name).sum() for name in ("found", "false", "missed")}


def shows(page, side, mark):
    """Whether the picture has this mark's colour below its legend."""
    pixels = picture(page, f"compare-picture-{side}")[60:]
    return (pixels == ImageColor.getrgb(mark.colour)).all(-1).any()


def magnifies(page, side, spot):
    """Whether the picture's middle holds the scene's own pixels at this spot, 8 times over."""
    shown = picture(page, f"compare-picture-{side}")[-135 * 8 :: 8, ::8, 0]  # 180×135 at 4×
    x, y = np.round(spot).astype(int)
    around = SCENE.read()[y - 4 : y + 4, x - 4 : x + 4, 0]
    return (sliding_window_view(around, (4, 4)) == shown[66:70, 88:92]).all((2, 3)).any()


def is_on_screen(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] <= 1366 and box["y"] + box["height"] <= 768


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_opens_on_a_result_that_fits_a_laptop(browser, address, scheme):
    with visit(browser, address, color_scheme=scheme) as page:
        expect(page.locator("#compare-reading")).to_contain_text(SCENE.name)
        assert page.locator("body.dark").count() == (scheme == "dark")
        for side, model in zip("ab", OPENING_PAIR, strict=True):
            assert counts(page, side) == expected(model, SCENE)
            assert shows(page, side, FOUND) and is_on_screen(page, f"#compare-picture-{side}")
            words = re.compile(r"by centre in box\s+\d+ ms")
            expect(page.locator(f"#compare-words-{side}")).to_contain_text(words)
        assert is_on_screen(page, "#compare-reading")


def test_a_threshold_changes_its_own_side_alone(page):
    other = page.locator("#compare-words-b").inner_text()
    for value in (0.1, 0.9, 0.3):
        set_threshold(page, "a", value)
    expect_counts(page, "a", expected(OPENING_PAIR[0], SCENE, threshold=0.3))
    page.get_by_label("number input for Threshold A").fill("5")  # too high, so taken as 1
    expect_counts(page, "a", {"found": 0, "false": 0, "missed": len(SCENE.objects)})
    eventually(page, lambda: shows(page, "a", MISSED) and not shows(page, "a", FOUND))
    assert page.locator("#compare-words-b").inner_text() == other


def test_the_rule_scene_model_and_polarity_can_be_changed(page):
    choose(page, "Rule", "IoU")
    page.get_by_role("button", name="Next", exact=True).click(click_count=2)
    scene = as_frame(simulate_still(OPENING_SCENE + 2), OPENING_SCENE + 2)
    expect(page.locator("#compare-reading")).to_contain_text(scene.name)
    expect(page.locator("#compare-words-b")).to_contain_text("by IoU ≥ 0.5")
    expect_counts(page, "b", expected(OPENING_PAIR[1], scene, "iou"))

    choose(page, "Model A", model := "rt-detr-nano-sky")
    own = page.get_by_label("number input for Threshold A")
    expect(own).to_have_value(f"{load(model).threshold:g}")
    expect_counts(page, "a", expected(model, scene, "iou"))
    choose(page, "Polarity", "Black-hot")
    expect_counts(page, "a", expected(model, scene, "iou", polarity="black-hot"))


def test_the_strip_says_who_found_each_object_and_a_crop_magnifies_it(page):
    a, b = (~matches(model, SCENE).missed for model in OPENING_PAIR)
    groups = {"only A": a & ~b, "only B": b & ~a, "neither": ~a & ~b, "both": a & b}
    names = [name for name, rows in groups.items() for _ in range(rows.sum())]
    expect(page.locator("#strip .tile")).to_have_text(names)
    expect(page.locator("#strip .count")).to_have_text(
        [f"{r.sum()} {n}" for n, r in groups.items()]
    )

    boxes = np.vstack([SCENE.objects.boxes[rows] for rows in groups.values()])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    at = abs(centres - [360, 270]).max(1).argmin()
    page.locator("#strip .tile").nth(at).click()
    expect(page.get_by_label("4×")).to_be_checked()
    eventually(page, lambda: magnifies(page, "b", centres[at]))


def test_a_click_magnifies_the_same_spot_in_both(page):
    click_spot(page, "compare-picture-a", SCENE.read(), (500, 400))
    eventually(page, lambda: all(magnifies(page, side, (500, 400)) for side in "ab"))
    with redrawn(page, "compare-picture-a"):
        page.get_by_text("Whole", exact=True).click()
    assert (picture(page, "compare-picture-a")[-40::2, ::2, :1] == SCENE.read()[-20:]).all()


def test_thermal_colours_change_the_picture_and_no_count(page):
    before = counts(page, "a")
    with redrawn(page, "compare-picture-a"):
        choose(page, "Colours", "Thermal")
    shown = picture(page, "compare-picture-a")[-40::2, ::2]
    assert (shown == palette("inferno")[SCENE.read()[-20:, :, 0]]).all()
    assert counts(page, "a") == before


def test_a_notice_moves_nothing_and_can_be_dismissed(page):
    before, notice = page.locator("#strip").bounding_box(), page.locator("#notice p")
    for _ in range(2):
        page.get_by_label("Image number").fill("41")
        expect(notice).to_have_text("Type an image number from 1 to 40.")
        assert is_on_screen(page, "#notice p")
        assert page.locator("#compare-picture-a").bounding_box()["y"] < before["y"] - 400
        notice.click()
        expect(notice).to_be_hidden()
        page.get_by_label("Image number").fill(str(OPENING_SCENE))
        expect(page.locator("#compare-reading")).to_contain_text(SCENE.name)


def test_an_actions_error_outlasts_a_late_redraw_but_not_the_visitors_next_move(page):
    held, find = [], page.get_by_label("Find by name")
    notice = page.get_by_role("alert").filter(has_text="has “kite” in its name")
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    with redrawn(page, "compare-picture-a"):
        set_threshold(page, "a", 0.99)
        eventually(page, lambda: held)
        find.fill("kite")
        find.press("Enter")
        expect(notice).to_be_visible()
        held[0].continue_()
    assert notice.is_visible()
    page.get_by_role("button", name="Next", exact=True).click()
    expect(notice).to_be_hidden()
    find.press("Enter")
    expect(notice).to_be_visible()


def test_a_pictures_download_has_a_telling_name(page):
    page.locator("#compare-picture-b").hover()
    with page.expect_download() as download:
        page.locator("#compare-picture-b").get_by_label("Download").click()
    assert download.value.suggested_filename == f"{SCENE.name[:-4]}_compare_B-{OPENING_PAIR[1]}.png"


def test_real_frames_are_browsed_and_found_by_name(real_page, real_swarm):
    page, frames = real_page, open_dataset(real_swarm).frames
    expect(page.locator("#count")).to_have_text("of 4")
    assert counts(page, "b")["found"] and shows(page, "b", FOUND)
    page.get_by_role("button", name="Previous", exact=True).click()
    expect(page.locator("#compare-reading")).to_contain_text(frames[3].name)
    find = page.get_by_label("Find by name")
    find.fill("101.PNG")
    find.press("Enter")
    expect(page.get_by_label("Image number")).to_have_value("3")
    expect_counts(page, "b", expected(OPENING_PAIR[1], frames[2]))
    find.fill("kite")
    find.press("Enter")
    expect(page.locator("#notice p:visible")).to_contain_text("has “kite” in its name")


def test_equalise_gives_b_no_more_false_alarms_than_a(real_page, real_swarm):
    page, frames = real_page, open_dataset(real_swarm).frames

    def total(side, threshold, kind):
        return sum(expected(OPENING_PAIR[side], f, threshold=threshold)[kind] for f in frames)

    set_threshold(page, "a", 0.2)
    set_threshold(page, "b", 1)
    page.get_by_role("button", name="Equalise").click()
    allowed = total(0, 0.2, "false")
    expect(page.locator(".toast-body")).to_contain_text(f"A raises {allowed / 4:.2f}")
    box = page.get_by_label("number input for Threshold B")
    expect(box).not_to_have_value("1")
    chosen = float(box.input_value())
    assert total(1, chosen, "false") <= allowed < total(1, chosen - 0.011, "false")
