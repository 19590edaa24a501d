"""The Attention tab, in Chromium."""

import re

import numpy as np
from browser import choose, click_spot, open_tab, redrawn, set_threshold, wait_for_pictures
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.data.simulated import as_frame
from dronedet_core.data.simulator import simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import OPENING_SCENE


def open_attention(page):
    open_tab(page, "Attention")
    wait_for_pictures(page, "attention")
    return [page.locator(f"#attention-words-{side}") for side in "ab"]


def show(page, name):
    page.locator("#attention-view").get_by_text(name, exact=True).click()


def test_the_query_chosen_in_queries_holds_in_each_view(page):
    pixels = as_frame(simulate_still(OPENING_SCENE)).read()
    trace = Detector.load(OPENING_PAIR[1]).trace(pixels)
    query, detail = trace.detections.queries[1], page.locator("#attention-detail-b")
    open_tab(page, "Queries")
    wait_for_pictures(page, "queries")
    click_spot(page, "queries-picture-b", pixels, trace.query_points[query])
    expect(page.locator("#queries-path-b thead th").first).to_have_text(f"Query {query}")
    a, b = open_attention(page)
    current = detail.locator("[aria-current=true] .tile")
    expect(current).to_have_attribute("title", re.compile(f"^Query {query},"))

    show(page, "Sampling points")
    detail.get_by_role("button", name="head 3").click()
    expect(current).to_have_text("head 3")
    choose(page, "Attention layer", "Layer 2")
    last = trace.layers[1]
    points, box = last.points[query, 2], last.result.boxes[query]
    share = last.weights[query, 2][((points >= box[:2]) & (points <= box[2:])).all(-1)].sum()
    expect(b).to_contain_text(f"{points[..., 0].size} points; {share:.0%} of their weight")

    show(page, "Memory")
    expect(a).to_contain_text("no memory")
    shares = [f"{layer.memory_attention[query, 0]:.1%}" for layer in trace.layers]
    expect(detail.locator("tbody tr").first.locator("td")).to_have_text(shares)

    show(page, "EDF-FAM gates")
    expect(b).to_contain_text("choose drone-detr-nano-sky")
    choose(page, "Model B", "drone-detr-nano-sky")
    detail.get_by_role("button", name="P5 ↑").click()
    gate = Detector.load("drone-detr-nano-sky").trace(pixels).gates[-1].values
    expect(b).to_contain_text(f"P5 bottom-up runs from {gate.min():.2f} to {gate.max():.2f}")


def test_an_activation_map_peaks_on_a_real_drone_and_is_kept(real_page, real_swarm):
    page, pixels = real_page, open_dataset(real_swarm).frames[0].read()
    found = Detector.load(OPENING_PAIR[1]).predict(pixels)
    _, words = open_attention(page)
    show(page, "Activation")
    expect(words.get_by_role("status")).to_be_visible()
    expect(words).to_contain_text(f"For {len(found)} detections")
    box = page.locator("#attention-reading").bounding_box()
    assert box["y"] + box["height"] <= 768

    set_threshold(page, "b", 1)
    expect(words).to_contain_text("Update runs the model again")
    page.get_by_role("button", name="Update", exact=True).click()
    expect(words).to_contain_text("No detection reaches the threshold")
    set_threshold(page, "b", 0.3)
    expect(words).to_contain_text("Update runs the model again")

    click_spot(page, "attention-picture-b", pixels, found.boxes[3].reshape(2, 2).mean(0))
    expect(words).to_contain_text(f"For query {found.queries[3]};")
    said = words.locator(".counts").inner_text()
    peak = np.array(re.findall(r"\d+", said)[-2:], float)
    assert (peak >= found.boxes[3, :2] - 4).all() and (peak <= found.boxes[3, 2:] + 4).all()
    with redrawn(page, "attention-picture-b"):
        choose(page, "Colours", "Thermal")
    assert said in words.inner_text()  # at once, with no word of running the model
