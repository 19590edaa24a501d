"""Time the explorer in Chromium, on a quiet machine. With --screenshots, picture each tab."""

import argparse
import io
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image
from playwright.sync_api import Browser, Page

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from launch import LAPTOP, browser_at, choose, open_tab, running, wait_for_pictures

VISITORS = 3
# Promises the seconds from the latest press or input until so many new pictures have loaded.
STOPWATCH = """([tab, pictures]) => { window.timed = new Promise((resolve, reject) => {
    const images = () => [...document.querySelectorAll(`#tab-${tab} .picture img`)];
    const old = images().map(image => image.src);
    let start = performance.now();
    for (const kind of ["mousedown", "input"])
        addEventListener(kind, () => start = performance.now(), true);
    const look = () => {
        const fresh = images().filter(i => !old.includes(i.src) && i.complete && i.naturalWidth);
        const seconds = (performance.now() - start) / 1000;
        if (fresh.length >= pictures) resolve(seconds);
        else if (seconds > 60) reject("The picture did not change.");
        else setTimeout(look, 4);
    };
    look();
}); }"""


@dataclass(frozen=True)
class Bench:
    browser: Browser
    data: str | None
    repeats: int
    images: int  # for the soak

    @contextmanager
    def opened(self, data: str | None) -> Iterator[tuple[Page, subprocess.Popen]]:
        arguments = ["--data", data] if data else []
        with running(*arguments) as (address, server), self.visitor(address) as page:
            yield page, server

    def visitor(self, address: str) -> Page:
        page = self.browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(3_600_000)
        page.goto(address)
        wait_for_pictures(page)
        return page


def timed(page: Page, tab: str, pictures: int, action: Callable[[], object]) -> float:
    page.wait_for_timeout(500)  # for the last change to settle
    page.evaluate(STOPWATCH, [tab, pictures])
    action()
    return page.evaluate("window.timed")


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name).first.click()


def time_launch(bench: Bench) -> None:
    imports, launches = [], []
    for _ in range(bench.repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import torch, torchvision, gradio"], check=True)
        imports.append((middle := time.perf_counter()) - start)
        with bench.opened(bench.data):
            launches.append(time.perf_counter() - middle)
    launch, importing = median(launches), median(imports)
    print(
        f"Launch to first result: {launch:.1f} s, {launch / importing:.2f}× "
        f"the {importing:.1f} s of importing torch, torchvision and gradio (aim: 1.5×)"
    )


def time_new_image(bench: Bench) -> None:
    passes, rest = [], []
    with bench.opened(bench.data) as (page, _):
        for _ in range(4 * bench.repeats):
            seconds = timed(page, "compare", 2, partial(press, page, "Next"))
            times = page.locator("#tab-compare .time b").all_inner_texts()
            passes.append(sum(map(float, times)) / 1000)
            rest.append(seconds - passes[-1])
    print(f"New image: two passes, {median(passes):.2f} s, + {median(rest):.2f} s (aim: 0.4)")


def time_changes(bench: Bench) -> None:
    def report(what: str, tab: str, pictures: int, change: Callable, values: list[Any]) -> None:
        open_tab(page, tab.title())
        wait_for_pictures(page, tab)
        actions = [partial(change, value) for value in values * bench.repeats]
        seconds = [timed(page, tab, pictures, action) for action in actions]
        print(f"{what} changed: {median(seconds):.2f} s, at most {max(seconds):.2f} (aim: 0.3)")

    def stage(at: int) -> None:
        page.locator("#queries-stage label").nth(at).click()

    def query(across: int) -> None:
        page.locator("#queries-picture-b img").click(position={"x": across, "y": 200})

    with bench.opened(bench.data) as (page, _):
        slider = page.get_by_label("range slider for Threshold A")
        report("Threshold", "compare", 1, slider.fill, ["0.9", "0.1", "0.4"])
        report("Colour map", "compare", 2, partial(choose, page, "Colours"), ["Thermal", "Grey"])
        layer = partial(choose, page, "Attention layer")
        report("Layer", "attention", 2, layer, ["Layer 1", "All layers"])
        report("Stage", "queries", 2, stage, [1, 0, -2, -1])
        report("Query", "queries", 1, query, [200, 450])


def time_errors(bench: Bench) -> None:
    from dronedet_core import Detector
    from dronedet_core.data.sources import open_dataset
    from dronedet_explorer.shelf import OPENING_PAIR

    data = bench.data or "sim"
    frames, detectors = open_dataset(data).frames, list(map(Detector.load, OPENING_PAIR))
    for detector in detectors:
        detector.predict(frames[0].read())  # the page's models are warm too
    start = time.perf_counter()
    for detector in detectors:
        for frame in frames:
            detector.predict(frame.read(), 0.001)
    predicting = time.perf_counter() - start
    with bench.opened(data) as (page, _):
        open_tab(page, "Errors")
        page.locator("#errors-start").wait_for()
        start = time.perf_counter()
        analyse(page)
        seconds = time.perf_counter() - start
    print(
        f"Errors over {len(frames)} images: {seconds:.1f} s, {seconds / predicting:.2f}× "
        f"the {predicting:.1f} s of predict with both models (aim: 1.2×)"
    )


def analyse(page: Page) -> None:
    page.locator("#errors-start").click()
    page.locator("#errors-start").wait_for(state="hidden")
    page.locator("#errors-words-a .count").first.wait_for()


def soak(bench: Bench) -> None:
    """Each visitor steps through the source from another place, and all ask at once."""
    with bench.opened(bench.data) as (first, server):
        pages = [first, *(bench.visitor(first.url) for _ in range(VISITORS - 1))]
        count, errors, megabytes = int(first.inner_text("#count").split()[-1]), 0, []
        starts = int(first.get_by_label("Image number").input_value())
        for step in range(-(-bench.images // VISITORS)):
            for number, page in enumerate(pages):
                page.evaluate(STOPWATCH, ["compare", 2])
                index = (starts + number * (count // VISITORS) + step) % count
                page.get_by_label("Image number").fill(str(index + 1))
            for page in pages:
                failed = page.evaluate("window.timed.then(() => false, () => true)")
                errors += failed or page.locator("#notice p, .toast-body.error").count() > 0
            size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])
            megabytes.append(int(size) / 1024)
        for page in pages[1:]:
            page.close()
    quarters = (megabytes[(len(megabytes) - 1) * n // 4] for n in range(5))
    print(
        f"{VISITORS * len(megabytes)} images by {VISITORS} visitors: {errors} errors; megabytes at "
        f"each quarter: {', '.join(f'{each:.0f}' for each in quarters)} (aim: none, and level)"
    )


def take_screenshots(bench: Bench, folder: Path, dark: bool) -> None:
    def fill_errors() -> None:
        analyse(page)
        page.locator("#errors-crops .tile img").first.click()

    def fill_video() -> None:
        if not bench.data:
            choose(page, "Source", "Simulated clip")
            page.locator("#video-about").get_by_text("frames").wait_for()
            page.locator("#video-start").click()
            page.locator("#video-player video").first.wait_for()

    folder.mkdir(parents=True, exist_ok=True)
    fills = {"Errors": fill_errors, "Video": fill_video}
    with bench.opened(bench.data) as (page, _):
        if dark:
            page.goto(f"{page.url}?__theme=dark")
            wait_for_pictures(page)
        # Video changes the source, so it comes last.
        for tab in ("Compare", "Queries", "Attention", "Errors", "Stress", "Export", "Video"):
            open_tab(page, tab)
            fills.get(tab, partial(wait_for_pictures, page, tab.lower()))()
            page.mouse.move(0, 0)
            page.wait_for_timeout(5000 if tab in fills else 1000)  # for what follows to be drawn
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            smaller = picture.point(lambda level: level | 1)  # 7 bits keep the file small
            smaller.save(folder / f"explorer-{tab.lower()}.png", optimize=True)


MEASURES = {
    "launch": time_launch,
    "image": time_new_image,
    "changes": time_changes,
    "errors": time_errors,
    "soak": soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a labelled set, in place of simulated scenes")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--images", type=int, default=200, help="for the soak")
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER")
    parser.add_argument("--dark", action="store_true", help="for the screenshots")
    options = parser.parse_args()
    with browser_at(shutil.which("chromium")) as browser:
        bench = Bench(browser, options.data, options.repeats, options.images)
        if options.screenshots:
            return take_screenshots(bench, options.screenshots, options.dark)
        for name in options.only:
            MEASURES[name](bench)
    return None


if __name__ == "__main__":
    main()
