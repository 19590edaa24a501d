import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path

import pytest
from mirror import from_folder, hit_uav_labels, made_up, serving
from typer.testing import CliRunner

from dronedet_core.cli import app
from dronedet_core.data.download import OPEN_SETS, download, fetch_sample, server, stored_sample
from dronedet_core.data.download.checks import flaw
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError

FRAME = "normal_json/test/test_1.jpg"
CLIP = "Data/Video_IR/IR_BIRD_009.mp4"


@pytest.fixture(autouse=True)
def mirror(monkeypatch, tmp_path):
    """Every test's downloads go here."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(server, "FIRST_WAIT", 0.0001)
    monkeypatch.setenv("DRONEDET_CACHE", str(tmp_path / "cache"))
    with serving(made_up) as running:
        monkeypatch.setenv("DRONEDET_MIRROR", running.url)
        yield running


@pytest.fixture
def out(tmp_path):
    return tmp_path / "données 1"


@pytest.fixture
def dead_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def files_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_whole(out):
    published = {p: content for p, content in files_in(out).items() if p.startswith("normal_json")}
    assert len(published) == 3 + 3 + 19 + 3
    assert published == {path: made_up("", path) for path in published}
    assert list(out.parent.iterdir()) == [out]


def assert_nothing_opens(parent):
    for folder in [parent, *parent.iterdir()]:
        with pytest.raises(InputError):
            open_dataset(folder)


def cut(request):
    request.answer(200, request.content[:40], Content_Length=len(request.content))
    request.close_connection = True


def hang_up(request):
    request.close_connection = True


def test_the_command_shows_and_saves_the_credit(mirror, out, caplog, monkeypatch, dead_url):
    monkeypatch.setenv("DRONEDET_MIRROR", dead_url)  # the option wins
    caplog.set_level(logging.INFO, "dronedet_core")
    line = ["download", "hit-uav", "--out", str(out), "--mirror", mirror.url]
    assert CliRunner().invoke(app, line).exit_code == 0
    assert_whole(out)
    for text in (caplog.text, (out / "CREDIT.md").read_text(encoding="utf-8")):
        assert "Suo et al." in text and "CC BY 4.0" in text and "f8100db7ce3a" in text
    assert (out / "LICENSE").exists()
    assert set(Counter(mirror.asked).values()) == {1}


def test_a_download_opens_by_its_folder(out):
    download("hit-uav", out)
    counts = [len(open_dataset(out, split).frames) for split in ("train", "val", "test")]
    assert counts == [3, 19, 3]


def test_halmstad_has_every_clip_in_one_split(out):
    seen = []
    download("halmstad", out, progress=seen.append)
    splits = json.loads((out / "splits.json").read_text())
    assert [len(splits[name]) for name in ("train", "val", "test")] == [223, 72, 70]
    listed = sorted(clip for clips in splits.values() for clip in clips)
    assert listed == sorted(path.stem for path in out.rglob("*.mp4"))
    kinds = Counter(clip.split("_")[1] for clip in listed)
    assert kinds == {"AIRPLANE": 74, "BIRD": 79, "DRONE": 157, "HELICOPTER": 55}
    assert [step.done for step in seen] == sorted(step.done for step in seen)
    assert seen[-1].done == seen[-1].total == 2 * 365 + 1


def test_a_sample_is_kept_for_offline_use(mirror, tmp_path):
    assert stored_sample("hit-uav") is None and not mirror.asked
    folder = fetch_sample("hit-uav")
    mirror.asked.clear()
    assert fetch_sample("hit-uav") == stored_sample("hit-uav") == folder and not mirror.asked
    assert folder.parent == tmp_path / "cache" and stored_sample("halmstad") is None
    frames = open_dataset(folder).frames
    assert [len(frame.objects) for frame in frames] == [1] * 16
    assert len(list(folder.rglob("*.jpg"))) == 16


def test_lost_files_come_back_and_edited_ones_stay(mirror):
    folder = fetch_sample("halmstad")
    (folder / CLIP).unlink()
    (folder / "splits.json").write_text("mine")
    assert stored_sample("halmstad") is None
    mirror.asked.clear()
    assert fetch_sample("halmstad") == stored_sample("halmstad")
    assert mirror.asked == ["LICENSE", CLIP]
    assert (folder / "splits.json").read_text() == "mine"


def test_passing_faults_are_outlasted(mirror, out):
    mirror.faults[FRAME] = [cut, hang_up, lambda r: r.answer(503), lambda r: r.answer(500)]
    mirror.faults["LICENSE"] = [lambda r: r.answer(429, Retry_After="soon")] * 7
    mirror.faults["normal_json/val/val_0.jpg"] = [lambda r: r.answer(301, Location=r.path)]
    download("hit-uav", out)
    assert_whole(out)
    assert mirror.asked.count(FRAME) == 5


@pytest.mark.parametrize("as_date", [False, True])
def test_nothing_is_asked_before_retry_after(mirror, out, as_date):
    def limit(request):
        wait = formatdate(time.time() + 100, usegmt=True) if as_date else 100
        request.answer(429, Retry_After=wait)

    def cancel_while_waiting(progress):
        if progress.waiting:
            waits.append(int(progress.waiting.split()[-2]))
        if len(waits) == 3:
            raise KeyboardInterrupt

    waits = []
    mirror.faults["Data/Video_IR/IR_AIRPLANE_001.mp4"] = [limit]
    with pytest.raises(KeyboardInterrupt):
        download("halmstad", out, progress=cancel_while_waiting)
    assert 50 < waits[0] <= 100
    assert mirror.asked.count("Data/Video_IR/IR_AIRPLANE_001.mp4") == 1
    assert len(mirror.asked) < 100  # of 731: the other connections wait too


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda r: r.answer(200, b"\n<!DOCTYPE html><p>Sign in"), "a web page"),
        (lambda r: r.answer(200, b"version https://git-lfs.github.com/spec/v1\n"), "LFS pointer"),
        (lambda r: r.answer(200, r.content[:-9]), "cut or damaged"),
        (lambda r: r.answer(200), "cut or damaged"),
        (lambda r: r.answer(404), "404"),
        (lambda r: r.answer(502), "502"),
        (lambda r: r.answer(429), "429"),
        (lambda r: r.answer(429, Retry_After=3600), "60 minutes"),
        (cut, "no whole answer"),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_no_set(mirror, fault, cause):
    mirror.faults[CLIP] = [fault] * 20
    with pytest.raises(InputError, match=cause):
        fetch_sample("halmstad")
    assert stored_sample("halmstad") is None
    assert_nothing_opens(Path(os.environ["DRONEDET_CACHE"]))
    mirror.faults.clear()
    assert (fetch_sample("halmstad") / CLIP).read_bytes() == made_up("", CLIP)


def test_an_oversized_answer_is_refused(out, monkeypatch):
    monkeypatch.setattr(server, "LARGEST_FILE", 100)
    with pytest.raises(InputError, match="too large"):
        download("hit-uav", out)


@pytest.mark.parametrize(
    "name", ["../../../../x.jpg", "{}/x.jpg", "..\\..\\x.jpg", "C:x.jpg", "x.jpg\n", "x.py", ""]
)
def test_a_label_file_cannot_choose_where_files_go(mirror, out, name):
    labels = hit_uav_labels(["good.jpg", name.format(out.parent)])
    mirror.faults["normal_json/annotations/train.json"] = [lambda r: r.answer(200, labels)] * 2
    with pytest.raises(InputError, match=r"images\.1\.filename.*train\.json"):
        download("hit-uav", out)
    assert set(mirror.asked) == {"LICENSE", "normal_json/annotations/train.json"}
    download("hit-uav", out)  # and the bad file was not kept
    assert_whole(out)


def test_a_killed_download_is_no_data_set_and_resumes(mirror, out):
    reached, release = threading.Event(), threading.Event()
    mirror.faults[FRAME] = [lambda _: (reached.set(), release.wait(60))]
    line = [sys.executable, "-m", "dronedet_core.cli", "download", "hit-uav", "--out", out]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
        assert reached.wait(60)
        while len(list(out.parent.glob(".*/[0-9a-f]*"))) < 28 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    release.set()
    assert not out.exists()
    assert_nothing_opens(out.parent)
    mirror.asked.clear()
    download("hit-uav", out)
    assert_whole(out)
    assert mirror.asked == [FRAME]


def test_a_stop_while_files_get_their_names_loses_nothing(mirror, out, monkeypatch):
    def replace(path, target):
        if target.name == "val.json":
            raise KeyboardInterrupt
        return path.rename(target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        download("hit-uav", out)
    assert_nothing_opens(out.parent)
    mirror.asked.clear()
    download("hit-uav", out)
    assert_whole(out)
    assert not mirror.asked


def test_two_at_once_fetch_each_file_once(mirror, out):
    other_waits = threading.Event()
    mirror.faults[FRAME] = [lambda r: (other_waits.wait(60), r.answer(200, r.content))]

    def run(_):
        return download("hit-uav", out, progress=lambda p: p.waiting and other_waits.set())

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, range(2))) == [out, out]
    assert other_waits.is_set() and set(Counter(mirror.asked).values()) == {1}
    assert_whole(out)


def test_other_peoples_files_are_never_touched(mirror, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/LICENSE").write_text("mine")
    sample = fetch_sample("hit-uav")
    before = files_in(tmp_path)
    mirror.asked.clear()
    for taken in (tmp_path / "mine", tmp_path / "mine/LICENSE", sample):
        with pytest.raises(InputError, match="already holds something else"):
            download("hit-uav", taken)
    with pytest.raises(InputError, match="cannot be made"):
        download("hit-uav", tmp_path / "mine/LICENSE/inside")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(InputError, match="one inside it"):
        download("hit-uav", ".")
    assert files_in(tmp_path) == before and not mirror.asked


def test_a_folder_that_fills_meanwhile_is_kept(out):
    out.mkdir(0o700)
    with pytest.raises(InputError, match="already holds something else"):
        download("hit-uav", out, progress=lambda _: (out / "notes").write_text("mine"))
    assert files_in(out) == {"notes": b"mine"}
    (out / "notes").unlink()
    download("hit-uav", out)
    assert_whole(out)
    assert out.stat().st_mode & 0o777 == 0o700


def test_no_network_is_said_at_once_and_leaves_nothing(out, dead_url, monkeypatch):
    monkeypatch.setattr(server, "FIRST_WAIT", 1000)  # a second try would give another message
    with pytest.raises(InputError, match="cannot be reached") as error:
        download("halmstad", out, mirror=dead_url.replace("//", "//me:secret@"))
    assert "secret" not in str(error.value) and not list(out.parent.iterdir())


def test_a_proxy_is_used(mirror, out, dead_url, monkeypatch):
    monkeypatch.setenv("http_proxy", mirror.url)
    download("hit-uav", out, mirror=dead_url)
    assert_whole(out)
    assert all(target.startswith(dead_url) for target in mirror.targets)


@pytest.mark.parametrize("url", ["/some/folder", "http://", "http://127.0.0.1:port"])
def test_a_bad_mirror_is_named(out, url):
    with pytest.raises(InputError, match="mirror's"):
        download("halmstad", out, mirror=url)


def test_real_files_pass_and_cut_ones_do_not(real_data):
    files = [*(real_data / "halmstad/Data/Video_IR").iterdir()]
    files += sorted(real_data.glob("hit-uav/normal_json/[av]*/*"))[:50]
    assert len(files) > 600
    for file in files:
        content = file.read_bytes()
        assert flaw(file.name, content) is None, file
        assert flaw(file.name, content[: len(content) * 9 // 10]), file


def test_splits_are_those_of_the_shipped_weights(real_data):
    ours = json.loads(OPEN_SETS["halmstad"].contents(None, False).written["splits.json"])
    theirs = json.loads((real_data / "halmstad/splits.json").read_text())
    assert (ours["train"], ours["val"]) == (theirs["train"], theirs["val"])


@pytest.mark.parametrize(("name", "units"), [("halmstad", 7), ("hit-uav", 16)])
def test_the_real_samples_open_as_val_with_every_class(mirror, real_data, name, units):
    mirror.files = from_folder(real_data)
    folder = fetch_sample(name)
    assert sum(map(len, files_in(folder).values())) < 3e6
    sample = open_dataset(folder)
    assert len({f.clip if name == "halmstad" else f.name for f in sample.frames}) == units
    assert {label for frame in sample.frames for label in frame.objects.labels} == {0, 1, 2, 3}
    assert sample.frames[-1].read().shape[:2] == (sample.frames[-1].height, sample.frames[-1].width)
    val = {frame.name: frame.objects for frame in open_dataset(real_data / name, "val").frames}
    assert all((val[f.name].boxes == f.objects.boxes).all() for f in sample.frames)
