"""Start an explorer and Chromium, for the tests and for benchmarks/explorer.py."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

COMMAND = [sys.executable, "-m", "dronedet_explorer.cli"]
LAPTOP: Any = {"width": 1366, "height": 768}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def running(*arguments: object, **options: Any) -> Iterator[tuple[str, subprocess.Popen]]:
    """An explorer's address and process. `options` are those of `Popen`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*COMMAND, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            address = f"http://127.0.0.1:{port}/"
            if not any(address in line for line in process.stdout or ()):
                raise RuntimeError("The explorer did not start.")
            yield address, process
        finally:
            process.terminate()


@contextmanager
def browser_at(path: str | None) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


def wait_for_pictures(page: Page, tab: str = "compare", count: int = 2) -> None:
    page.wait_for_function(
        f"[...document.querySelectorAll('#tab-{tab} .picture img')]"
        f".filter(image => image.complete && image.naturalWidth).length >= {count}"
    )


def open_tab(page: Page, name: str) -> None:
    page.get_by_role("tab", name=name, exact=True).click()


def choose(page: Page, label: str, option: str) -> None:
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).first.click()
