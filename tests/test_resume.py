import csv
import errno
import logging
import multiprocessing
import os
import shutil
import signal
import sys
from itertools import count
from types import SimpleNamespace

import pytest
from runs import NARROW, QUICK, killed_run, quick_run, signalling
from scenes import write_coco
from torch.testing import assert_close

from dronedet_core import Detector
from dronedet_core.errors import InputError
from dronedet_core.training import loop
from dronedet_core.training.loop import train
from dronedet_core.training.trainer import Trainer

FILES = {"model.safetensors", "resume.safetensors", "curves.csv", "curves.png"}


@pytest.fixture
def data(tmp_path):
    return write_coco(tmp_path / "data", 6, categories=[(1, "drone"), (2, "bird")])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def curve(folder, column):
    with (folder / "curves.csv").open() as file:
        return [row[column] for row in csv.DictReader(file)]


def assert_same_model(first, second):
    first, second = Detector.load(first), Detector.load(second)
    assert_close(first.model.state_dict(), second.model.state_dict(), atol=0, rtol=0)
    assert first.threshold == second.threshold


def interrupted(monkeypatch, *arguments, at=2, **options):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", signalling(Trainer.step, at, signal.SIGINT))
        quick_run(*arguments, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
@pytest.mark.parametrize(
    ("model", "changes", "file", "writes"),
    [
        ("rt-detr-nano", {}, "resume.safetensors", 1),  # before anything is saved
        ("rt-detr-nano", {}, "model.safetensors", 1),
        ("rt-detr-nano", {}, "resume.safetensors", 4),  # the last write of all
        ("drone-detr-nano", {}, "resume.safetensors", 3),  # the model is ahead of the state
        ("salience-detr-nano", {}, "curves.csv", 2),
        ("gm-detr-nano", {}, "model.safetensors", 3),
        ("rt-detr", NARROW, "model.safetensors", 2),  # with denoising
    ],
)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    data, tmp_path, model, changes, file, writes
):
    context, out = multiprocessing.get_context("forkserver"), tmp_path / "killed"
    context.set_forkserver_preload(["dronedet_core.training.loop", "torch._dynamo"])
    options = {"changes": QUICK | changes, "seed": 3, "resume": True}
    process = context.Process(target=killed_run, args=(data, out, model, options, file, writes))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert list(out.glob(f".*-{file}")), "it died in the middle of a save"
    if (out / "model.safetensors").exists():
        Detector.load(out)

    quick_run(data, out, model, **options)
    quick_run(data, tmp_path / "unbroken", model, **options)
    assert_same_model(out, tmp_path / "unbroken")
    assert curve(out, "loss") == curve(tmp_path / "unbroken", "loss")
    assert set(contents(out)) == FILES


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_after_its_step_and_omitted_options_come_from_the_run(
    data, tmp_path, monkeypatch, number, ending
):
    write_coco(tmp_path / "val", 2, categories=[(1, "drone")], first_seed=50)
    Detector.create("rt-detr-nano", ["drone"]).save(tmp_path / "start.safetensors")
    monkeypatch.chdir(tmp_path)
    options = {"seed": 7, "validation": "val/train.json", "init": "start.safetensors"}
    options |= {"accumulate": 2, "polarity": "black-hot"}
    quick_run(data, "unbroken", **options)
    handler = signal.getsignal(number)
    with monkeypatch.context() as patch, pytest.raises(ending):
        patch.setattr(Trainer, "step", signalling(Trainer.step, 2, number))
        quick_run(data, "run", **options)
    assert signal.getsignal(number) == handler
    assert Detector.load("run").header.training["steps"] == 2

    (tmp_path / "start.safetensors").unlink()
    monkeypatch.chdir(shutil.move(data.parent, tmp_path / "moved"))
    train("train.json", "../run", resume=True, device="cpu")
    for name in ("model.safetensors", "best.safetensors"):
        assert_same_model(tmp_path / "run" / name, tmp_path / "unbroken" / name)
    assert curve(tmp_path / "run", "AP") == curve(tmp_path / "unbroken", "AP")


def test_a_timed_run_resumes_with_the_time_that_is_left(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=count(step=12).__next__))
    interrupted(monkeypatch, data, tmp_path / "run", steps=None, minutes=1)
    train(data, tmp_path / "run", resume=True)
    assert curve(tmp_path / "run", "seconds") == ["12", "24", "36", "48", "60"]


def test_resuming_a_finished_run_says_so_and_changes_nothing(data, tmp_path, caplog):
    quick_run(data, tmp_path / "run")
    before = contents(tmp_path / "run")
    with caplog.at_level(logging.INFO, "dronedet_core"):
        assert quick_run(data, tmp_path / "run", resume=True).header.training["steps"] == 3
    assert "already finished" in caplog.text
    assert contents(tmp_path / "run") == before


def test_a_resume_that_asks_for_another_run_is_refused_by_name(data, tmp_path, monkeypatch):
    out = tmp_path / "run"
    interrupted(monkeypatch, data, out)
    before, other = contents(out), write_coco(tmp_path / "other", 6, categories=[(1, "drone")])
    for options, message in [
        ({"model": "gm-detr-nano"}, "--model rt-detr-nano, not --model gm-detr-nano"),
        ({"seed": 1, "steps": 9}, "--steps 3, not --steps 9; --seed 0, not --seed 1"),
        ({"minutes": 2}, "no --minutes"),
        ({"validation_frames": 7}, "validation_frames 100, not"),
        ({"init": "rt-detr-nano-sky"}, "no --init"),
        ({"polarity": "black-hot"}, "--polarity white-hot"),
        ({"changes": {"recipe.rate": 0.1}}, "another recipe.rate"),
        ({"data": other}, "other training data"),
        ({"validation": other}, "other validation data"),
        ({"resume": False}, "already holds a run; add --resume"),
    ]:
        with pytest.raises(InputError, match=message):
            train(**{"data": data, "out": out, "resume": True} | options)
        assert contents(out) == before
    train(data, out, resume=True, changes={"recipe.rate": 4e-3}, seed=0, accumulate=2)


def test_a_damaged_or_missing_state_is_refused_and_the_model_kept(data, tmp_path, monkeypatch):
    interrupted(monkeypatch, data, tmp_path / "run")
    state = tmp_path / "run/resume.safetensors"
    state.write_bytes(state.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"is damaged.*--init"):
        quick_run(data, tmp_path / "run", resume=True)
    state.unlink()
    with pytest.raises(InputError, match=r"no resume\.safetensors"):
        quick_run(data, tmp_path / "run", resume=True)
    assert Detector.load(tmp_path / "run").header.training["steps"] == 2


def test_a_folder_in_use_is_refused(data, tmp_path, monkeypatch):
    step = Trainer.step

    def meanwhile(*arguments):
        for resume in (False, True):
            with pytest.raises(InputError, match="in use"):
                quick_run(data, tmp_path / "run", resume=resume)
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", meanwhile)
    assert quick_run(data, tmp_path / "run").header.training["steps"] == 3


def test_a_full_disk_keeps_what_was_saved_and_the_run_goes_on_later(data, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    interrupted(monkeypatch, data, tmp_path / "run")
    before = contents(tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"is full.*--resume"):
        patch.setattr(os, "fsync", full)
        quick_run(data, tmp_path / "run", resume=True)
    assert contents(tmp_path / "run") == before
    assert quick_run(data, tmp_path / "run", resume=True).header.training["steps"] == 3
