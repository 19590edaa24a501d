"""Time the explorer in Chromium, on a quiet machine. With --screenshot, picture it instead."""

import argparse
import io
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SHOWN = """() => [...document.querySelectorAll(".picture img")]
    .filter(image => image.complete && image.naturalWidth).length == 2"""
# Seconds from a click, or from a slider's new value, until the new pictures have loaded.
TIMED = """(control, [value, pictures]) => new Promise((resolve, reject) => {
    const images = () => [...document.querySelectorAll(".picture img")];
    const old = images().map(image => image.src), start = performance.now();
    if (value === null) control.click();
    else {
        control.value = value;
        control.dispatchEvent(new Event("input", {bubbles: true}));
    }
    const look = () => {
        const fresh = images().filter(i => !old.includes(i.src) && i.complete && i.naturalWidth);
        const seconds = (performance.now() - start) / 1000;
        if (fresh.length >= pictures) resolve(seconds);
        else if (seconds > 60) reject("The picture did not change.");
        else requestAnimationFrame(look);
    };
    look();
})"""


@contextmanager
def opened(browser: Browser, arguments: list[str]) -> Iterator[tuple[Page, float]]:
    """A new explorer's page, and the seconds from its launch to its first result."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "dronedet_explorer.cli", f"--port={port}", *arguments]
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(str(port) in line for line in process.stdout or ()):
                sys.exit("The explorer did not start.")
            page.goto(f"http://127.0.0.1:{port}/")
            page.wait_for_function(SHOWN)
            yield page, time.perf_counter() - start
        finally:
            page.close()
            process.terminate()


def import_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch, torchvision, gradio"], check=True)
    return time.perf_counter() - start


def measure(browser: Browser, arguments: list[str], launches: int) -> None:
    imports, starts, passes, overheads, thresholds = [], [], [], [], []
    for _ in range(launches):
        imports.append(import_seconds())
        with opened(browser, arguments) as (page, seconds):
            starts.append(seconds)
            for _ in range(6):
                page.wait_for_timeout(300)
                seconds = page.get_by_role("button", name="Next").evaluate(TIMED, [None, 2])
                passes.append(sum(map(float, page.locator(".time b").all_inner_texts())) / 1000)
                overheads.append(seconds - passes[-1])
            slider = page.get_by_label("range slider for Threshold A")
            for value in (0.05, 1) * 3:
                page.wait_for_timeout(300)
                thresholds.append(slider.evaluate(TIMED, [value, 1]))
    start, importing = median(starts), median(imports)
    print(f"New image: two passes, {median(passes):.2f} s, + {median(overheads):.2f} s (aim: 0.4)")
    print(f"Threshold changed: {median(thresholds):.2f} s (aim: 0.3)")
    print(
        f"Launch to first result: {start:.1f} s, {start / importing:.2f}× "
        f"the {importing:.1f} s of importing torch, torchvision and gradio (aim: 1.5×)"
    )


def screenshot(browser: Browser, path: Path) -> None:
    with opened(browser, []) as (page, _):
        page.wait_for_timeout(1000)  # for the progress marks to fade
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.point(lambda level: level | 1).save(path, optimize=True)  # 7 bits keep the file small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="browse this data set, and not simulated scenes")
    parser.add_argument("--launches", type=int, default=3)
    parser.add_argument("--screenshot", type=Path, metavar="PNG")
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        if options.screenshot:
            screenshot(browser, options.screenshot)
        else:
            measure(browser, ["--data", options.data] if options.data else [], options.launches)


if __name__ == "__main__":
    main()
