import json
import logging
import os
import shutil
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import settings

from dronedet_core.cli import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def lacking(reason):
    """Skip, unless this run promised to provide everything."""
    if os.environ.get("DRONEDET_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def chromium():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    return next(found, None) or lacking("Chromium is not on PATH")


@pytest.fixture(scope="session")
def browser(chromium):
    from browser import browser_at

    with browser_at(chromium) as browser:
        yield browser


@pytest.fixture(scope="session")
def address(browser):
    """One explorer, started with no arguments, for the tests of every tab."""
    from browser import explorer

    with explorer() as address:
        yield address


@pytest.fixture(scope="session")
def real_address(browser, real_swarm):
    """The same, opening on real frames."""
    from browser import explorer

    with explorer("--data", real_swarm) as address:
        yield address


@pytest.fixture
def page(browser, address):
    from browser import visit

    with visit(browser, address) as page:
        yield page


@pytest.fixture
def real_page(browser, real_address):
    from browser import visit

    with visit(browser, real_address) as page:
        yield page


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DRONEDET_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("DRONEDET_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def real_swarm(real_data, tmp_path_factory):
    """A COCO label file for four frames of a real infrared swarm."""
    folder = tmp_path_factory.mktemp("swarm")
    tracks = np.loadtxt(real_data / "multiuav/TrainLabels/MultiUAV-007.txt", delimiter=",")
    images, annotations = [], []
    with av.open(str(real_data / "multiuav/TrainVideos/MultiUAV-007.mp4")) as video:
        for number, frame in zip(range(1, 152), video.decode(video=0), strict=False):
            if number % 50 == 1:
                frame.to_image().convert("L").save(folder / f"{number}.png")
                images.append({"id": number, "file_name": f"{number}.png"})
                boxes = tracks[tracks[:, 0] == number, 2:6].tolist()
                annotations += [{"image_id": number, "category_id": 1, "bbox": b} for b in boxes]
    categories = [{"id": 1, "name": "drone"}]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "val.json").write_text(json.dumps(labels))
    return folder / "val.json"


@pytest.fixture(scope="session")
def resnet50():
    """timm's ImageNet ResNet-50. Tests download nothing unless they are told to."""
    if not os.environ.get("DRONEDET_DOWNLOADS"):
        lacking("DRONEDET_DOWNLOADS=1 allows the 100 MB download of ResNet-50")
    import timm

    return timm.create_model("resnet50.a1_in1k", pretrained=True).eval()


@pytest.fixture
def dronedet(monkeypatch, capsys, tmp_path):
    """Run a command in `tmp_path`; returns its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["dronedet", *line.split()])
        monkeypatch.setattr(logging.getLogger("dronedet_core"), "handlers", [])
        with pytest.raises(SystemExit) as ended:
            main()
        out, messages = capsys.readouterr()
        code = ended.value.code
        return (1, out, messages + code) if isinstance(code, str) else (code, out, messages)

    return run
