"""Start an explorer and look at it in Chromium."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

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


def wait_for_pictures(page):
    page.wait_for_function(
        "[...document.querySelectorAll('.picture img')]"
        ".filter(image => image.complete && image.naturalWidth).length == 2"
    )


def counts(page, side):
    """Such as {"found": 20, "false": 1, "missed": 2}."""
    texts = page.locator(f"#counts-{side} .count").all_inner_texts()
    return {text.split(" ", 1)[1]: int(text.split()[0]) for text in texts}


def upload(page, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload an image").click()
    chooser.value.set_files(path)


def set_threshold(page, side, value):
    page.get_by_label(f"range slider for Threshold {side.upper()}").fill(str(value))
