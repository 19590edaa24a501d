"""Start an explorer and look at it in Chromium."""

import io
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from dronedet_core.plots.lens import WHOLE, Layout

COMMAND = [sys.executable, "-m", "dronedet_explorer.cli"]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


@contextmanager
def explorer(*arguments):
    """The address of a running explorer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*COMMAND, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = f"http://127.0.0.1:{port}/"
            assert any(address in line for line in process.stdout), "the explorer did not start"
            yield address
        finally:
            process.terminate()


@contextmanager
def browser_at(path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def visit(browser, address, **options):
    """A new visitor's page, showing its result. A request to another host is stopped, and fails."""
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options) as context:
        context.route(re.compile(f"^(?!{re.escape(address)})"), refuse)
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(address)
        wait_for_pictures(page)
        yield page
    assert not outside


def wait_for_pictures(page, tab="compare", count=2):
    page.wait_for_function(
        f"[...document.querySelectorAll('#tab-{tab} .picture img')]"
        f".filter(image => image.complete && image.naturalWidth).length >= {count}"
    )


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).first.click()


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


def upload(page, *paths):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload", exact=True).click()
    chooser.value.set_files(paths)


def set_threshold(page, side, value):
    page.get_by_label(f"range slider for Threshold {side.upper()}").fill(str(value))
