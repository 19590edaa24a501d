import json
import subprocess
import sys

import pytest
from label_files import bndbox, coco, voc, write
from PIL import Image
from typer.testing import CliRunner

from dronedet_core.cli import app
from dronedet_core.data.sources import open_splits
from dronedet_core.errors import InputError
from dronedet_core.plots.sample_sheet import plot_samples

ODD = "$x^{$"  # broken maths, were it parsed


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def data(tmp_path):
    objects = [
        bndbox(ODD, (0, 0, 9, 9)),
        bndbox("bird", (0, 0, 16, 16), "<difficult>1</difficult>"),
        bndbox("bird", (50, 10, 200, 40)),
        bndbox("bird", (5, 5, 5, 9)),
    ]
    files = {
        f"train/{ODD}.xml": voc(*objects),
        "val/b.xml": voc(bndbox("bird")),
        "val/c.xml": voc(),
    }
    return write(tmp_path / ODD, files | {name.replace("xml", "png"): None for name in files})


def test_json_stands_alone_and_needs_no_pytorch(data):
    script = "from dronedet_core.cli import main; import sys; sys.modules['torch'] = None; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "inspect", data, "--json"], capture_output=True
    )
    report = json.loads(done.stdout)
    assert [report[key] for key in ("format", "classes", "images", "boxes")] == [
        "voc",
        [ODD, "bird"],
        3,
        4,
    ]
    assert report["size_bins"] == {"small": 1, "medium": 2, "large": 1}
    train, val = report["splits"].values()
    assert (train["classes"], train["unscored_boxes"], val["empty_images"]) == (
        {ODD: 1, "bird": 2},
        1,
        1,
    )
    assert [(note["count"], note["example"]) for note in train["notes"]] == [
        (1, f"train/{ODD}.png")
    ] * 2


def test_pictures_go_to_a_new_folder_and_the_data_is_untouched(data, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir(data)
    before = sorted(data.rglob("*"))
    report = inspect(".")
    assert f"train: boxes clipped to their image: 1 (such as train/{ODD}.png)" in report
    assert ["bird", "2", "1", "3"] in [line.split() for line in report.splitlines()]
    assert {p.name for p in tmp_path.glob("dronedet-inspect-*/*")} == {"figures.png", "samples.png"}
    assert sorted(data.rglob("*")) == before


def test_only_its_own_pictures_are_replaced(tmp_path):
    empty = write(tmp_path / "set", {"a.json": coco(["absent.png"]) | {"annotations": []}})
    out = write(tmp_path / "out", {"figures.png": (7, 7)})
    with pytest.raises(InputError, match="not made by dronedet inspect"):
        inspect(empty, "--out", out)
    assert Image.open(out / "figures.png").size == (7, 7)
    with pytest.raises(InputError, match="inside the data set"):
        inspect(empty, "--out", empty / "pictures")
    for _ in range(2):
        assert json.loads(inspect(empty, "--json", "--out", tmp_path / "new"))["boxes"] == 0
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["figures.png"]


def test_a_tiny_box_is_enlarged(tmp_path):
    write(tmp_path, {"a.png": (2000, 1000), "a.xml": voc(bndbox(box=(700, 500, 703, 502)))})
    _, close_up = plot_samples(list(open_splits(tmp_path).values()), "").axes
    left, right = close_up.get_xlim()
    assert left < 700 < 703 < right <= left + 20
    assert close_up.get_xlabel() == "drone\n3×2 px"
