"""The Export tab, in Chromium."""

import csv
import json

import numpy as np
import pytest
from browser import open_tab, picture, redrawn, saved, set_threshold, wait_for_pictures
from PIL import Image

from dronedet_core import Detector
from dronedet_core.analysis.matching import match
from dronedet_core.data.simulator import simulate_still
from dronedet_core.data.sources import open_dataset
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import OPENING_SCENE


def test_this_images_picture_and_detections(page):
    downloads = []
    page.on("download", lambda download: downloads.append(download.suggested_filename))
    open_tab(page, "Export")
    wait_for_pictures(page, "export")
    with redrawn(page, "export-picture-b"):
        set_threshold(page, "b", 0.8)
    png = saved(page, "Save B as PNG")
    assert (np.array(Image.open(png.path())) == picture(page, "export-picture-b")).all()

    open_tab(page, "Compare")
    open_tab(page, "Export")
    detector = Detector.load(OPENING_PAIR[1])
    found = detector.predict(simulate_still(OPENING_SCENE).pixels, 0.001)
    text = saved(page, "Save B as CSV").path().read_text("utf-8-sig")
    lefts = [float(row["x"]) for row in csv.DictReader(text.splitlines())]
    assert lefts and lefts == pytest.approx(found.above(0.8).boxes[:, 0], abs=0.01)
    rows = json.loads(saved(page, "Save B as COCO JSON").path().read_text())
    assert [row["score"] for row in rows] == pytest.approx(found.scores, abs=1e-4)

    start = f"{detector.name}-{detector.parameter_count / 1e6:.1f}M_"
    assert [name.rpartition("_")[2] for name in downloads] == [
        f"simulated.{suffix}" for suffix in ("png", "csv", "json")
    ]
    assert all(name.startswith(start) for name in downloads)


def test_a_whole_real_set_and_its_report(real_page, real_swarm, dronedet, tmp_path):
    page, dataset = real_page, open_dataset(real_swarm)
    open_tab(page, "Export")
    page.get_by_text("The whole source").click()
    saved(page, "Save A as COCO JSON").save_as(tmp_path / "a.json")
    from_file, from_model = (
        json.loads(dronedet(f"eval {side} {real_swarm} --json")[1])["AP"]
        for side in ("a.json", OPENING_PAIR[0])
    )
    assert from_file == pytest.approx(from_model, abs=1e-3) and from_file > 0

    set_threshold(page, "a", 0.6)
    saved(page, "Save the report").save_as(tmp_path / "report.html")
    detector = Detector.load(OPENING_PAIR[0])
    made = [
        match(detector.predict(f.read(), 0.6), f, dataset.classes, "centre") for f in dataset.frames
    ]
    report = (tmp_path / "report.html").read_text()
    assert f">Found</th><td>{sum(each.found.sum() for each in made)}</td>" in report
