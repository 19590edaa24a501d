"""The Queries tab, in Chromium."""

import numpy as np
from browser import choose, click_spot, open_tab, picture, redrawn, set_threshold, wait_for_pictures
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.data.simulated import as_frame
from dronedet_core.data.simulator import simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_core.plots.bar import ColourBar
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import OPENING_SCENE


def open_queries(page):
    open_tab(page, "Queries")
    wait_for_pictures(page, "queries")


def step_to(page, name):
    page.locator("#queries-stage").get_by_text(name, exact=True).click()


def expect_path(page, side, trace, query):
    stages = [trace.proposals, *(layer.result for layer in trace.layers)]
    path = page.locator(f"#queries-path-{side}")
    expect(path.locator("thead th").first).to_have_text(f"Query {query}")
    scores = [f"{stage.probabilities[query].max():.2f}" for stage in stages]
    expect(path.locator("tbody tr").first.locator("td")).to_have_text(scores)


def test_it_steps_through_both_models_and_follows_a_clicked_dot(page):
    pixels = as_frame(simulate_still(OPENING_SCENE)).read()
    a, b = (Detector.load(name).trace(pixels) for name in OPENING_PAIR)
    words = {side: page.locator(f"#queries-words-{side}") for side in "ab"}
    open_queries(page)
    expect_path(page, "a", a, a.detections.queries[0])
    colour = ColourBar("").of(b.proposals.probabilities.max())
    assert (picture(page, "queries-picture-b")[150:] == colour).all(-1).sum() > 50
    box = page.locator("#queries-reading").bounding_box()
    assert box["y"] + box["height"] <= 768

    query = b.detections.queries[1]
    click_spot(page, "queries-picture-b", pixels, b.query_points[query])
    expect_path(page, "b", b, query)
    nearest = np.abs(a.detections.boxes - b.detections.boxes[1]).sum(1).argmin()
    expect_path(page, "a", a, a.detections.queries[nearest])

    step_to(page, "Centre and boundary")
    expect(words["a"]).to_contain_text("no centre and boundary tokens")
    expect(words["b"]).to_contain_text("boundary tokens;")
    step_to(page, "Encoder 2")
    expect(words["a"]).to_contain_text(f"{(a.filtered.layers_survived > 1).sum():,} tokens refined")
    choose(page, "Model A", "rt-detr-nano-sky")
    expect(words["a"]).to_contain_text("drops no tokens")
    choose(page, "Model B", "drone-detr-nano-sky")  # now neither has a second encoder layer
    expect(page.locator("#queries-stage label.selected")).to_have_text("Queries")
    expect(page.locator("#queries-stage")).not_to_contain_text("Encoder 2")


def test_each_decoder_layer_boxes_a_real_swarm(real_page, real_swarm):
    page, pixels = real_page, open_dataset(real_swarm).frames[0].read()
    trace = Detector.load(OPENING_PAIR[1]).trace(pixels)
    open_queries(page)
    set_threshold(page, "b", 0.3)
    for number, layer in enumerate(trace.layers, 1):
        with redrawn(page, "queries-picture-b"):
            step_to(page, f"Decoder {number}")
        boxed = (layer.result.probabilities.max(1) >= 0.3).sum()
        expect(page.locator("#queries-words-b")).to_contain_text(f", {boxed} of them boxed at 0.3")
    click_spot(page, "queries-picture-b", pixels, trace.detections.boxes[2].reshape(2, 2).mean(0))
    expect_path(page, "b", trace, trace.detections.queries[2])
