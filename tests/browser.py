"""Start an explorer and look at it in Chromium."""

import io
import re
from contextlib import contextmanager

import numpy as np
from launch import LAPTOP, running, wait_for_pictures
from launch import browser_at as browser_at
from launch import choose as choose
from launch import open_tab as open_tab
from PIL import Image
from playwright.sync_api import expect

from dronedet_core.plots.lens import WHOLE, Layout

expect.set_options(timeout=60_000)


@contextmanager
def explorer(*arguments, **options):
    """The address of a running explorer."""
    with running(*arguments, **options) as (address, _):
        yield address


@contextmanager
def confined(browser, address, **options):
    """A new visitor's page. A request to any other address is stopped, and fails the test."""
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with browser.new_context(**{"viewport": LAPTOP} | options) as context:
        context.route(re.compile(f"^(?!{re.escape(address)})"), refuse)
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(address)
        yield page
    assert not outside


@contextmanager
def visit(browser, address, **options):
    """The same, once it shows its result."""
    with confined(browser, address, **options) as page:
        wait_for_pictures(page)
        yield page


def picture(page, elem_id):
    """The pixels of the picture that is on show."""
    source = page.locator(f"#{elem_id} img").evaluate("image => image.src")
    return np.array(Image.open(io.BytesIO(page.request.get(source).body())).convert("RGB"))


@contextmanager
def redrawn(page, elem_id):
    """Wait, after the block, until this picture has been replaced."""
    image = page.locator(f"#{elem_id} img")
    old = image.evaluate("image => image.src")
    yield
    expect(image).not_to_have_js_property("src", old)
    expect(image).to_have_js_property("complete", True)


def click_spot(page, elem_id, pixels, spot, lens=WHOLE):
    """Click the place on a picture that shows `spot` of the image."""
    layout, image = Layout.of(pixels, lens), page.locator(f"#{elem_id} img")
    natural = np.array(image.evaluate("i => [i.naturalWidth, i.naturalHeight]"))
    place = layout.place(np.array(spot, float)) + (natural[1] - layout.size[1]) * np.array([0, 1])
    box = image.bounding_box()
    room = np.array([box["width"], box["height"]])
    x, y = (place - natural / 2) * (room / natural).min() + room / 2
    image.click(position={"x": x, "y": y})


def counts(page, side, tab="compare"):
    """Such as {"found": 20, "false": 1, "missed": 2}."""
    texts = page.locator(f"#{tab}-words-{side} .count").all_inner_texts()
    return {text.split(" ", 1)[1]: int(text.split()[0]) for text in texts}


def eventually(page, holds):
    """For pixels, which `expect` cannot wait for. A redraw already on its way may come first."""
    for _ in range(300):
        if holds():
            return
        page.wait_for_timeout(200)
    raise AssertionError("it never came to hold")


def expect_counts(page, side, wanted, tab="compare"):
    texts = [f"{number} {name}" for name, number in wanted.items()]
    expect(page.locator(f"#{tab}-words-{side} .count")).to_have_text(texts)


def saved(page, button):
    """The download that a click on this button starts."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    return download.value


def upload(page, *paths):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload", exact=True).click()
    chooser.value.set_files(paths)


def set_threshold(page, side, value):
    page.get_by_label(f"range slider for Threshold {side.upper()}").fill(str(value))
