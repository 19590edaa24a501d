"""The explorer's parts, without a browser."""

import shutil
import socket
import subprocess
import weakref
from dataclasses import replace

import numpy as np
import pytest
from browser import COMMAND

from dronedet_core import Detector
from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_explorer.shelf import OPENING_PAIR, Shelf
from dronedet_explorer.subjects import Subject, opening_index
from dronedet_explorer.visit import Choices, Visit

CHOICES = Choices("upload", 0, None, "iou", OPENING_PAIR, (0.5, 0.5))


@pytest.fixture(scope="module")
def shelf():
    return Shelf()


def blank(height=64, width=64):
    return Subject("blank.png", np.zeros((height, width, 1), np.uint8))


def copy_run(folder):
    folder.mkdir(parents=True)
    shutil.copy(shipped_weights()[OPENING_PAIR[0]], folder / "model.safetensors")
    return str(folder)


def test_given_checkpoints_open_first_and_shipped_ones_fill_in(shelf, tmp_path):
    assert shelf.opening == list(OPENING_PAIR)
    assert Shelf([copy_run(tmp_path / "run")]).opening == ["run", OPENING_PAIR[1]]
    assert Shelf([OPENING_PAIR[1]] * 2).opening == list(OPENING_PAIR[::-1])


def test_runs_of_one_name_stay_apart(tmp_path):
    names = ["a/run", "b/run", f"c/{OPENING_PAIR[0]}"]
    shelf = Shelf([copy_run(tmp_path / name) for name in names])
    assert shelf.names == [*names, *shipped_weights()]


def test_a_path_is_not_a_choice(shelf):
    with pytest.raises(InputError, match="from the list"):
        shelf.detector(str(shipped_weights()[OPENING_PAIR[0]]))


def test_only_a_new_image_runs_the_models(shelf, monkeypatch):
    calls, predict = [], Detector.predict
    monkeypatch.setattr(Detector, "predict", lambda *a, **k: calls.append(1) or predict(*a, **k))
    visit = Visit(blank())
    visit.compare(CHOICES, shelf, None)
    changed = replace(CHOICES, thresholds=(0, None), rule="centre", models=OPENING_PAIR[::-1])
    a, b = visit.compare(changed, shelf, None).sides
    assert len(calls) == 2
    assert len(a.found) and b.threshold == shelf.detector(b.model).threshold
    visit.upload = blank()
    visit.compare(CHOICES, shelf, None)
    assert len(calls) == 4


def test_earlier_images_and_runs_are_let_go(shelf):
    visit = Visit(blank())
    run = weakref.ref(visit.compare(CHOICES, shelf, None).sides[0].run)
    subject = weakref.ref(visit.upload)
    visit.upload = blank()
    visit.compare(CHOICES, shelf, None)
    assert run() is None and subject() is None


@pytest.mark.parametrize(
    ("upload", "changes", "words"),
    [
        (None, {}, "Upload an image"),
        (blank(5000, 5000), {}, "too large"),
        (None, {"source": "simulated", "seed": None}, "scene number"),
        (None, {"source": "simulated", "seed": -1}, "whole number"),
        (None, {"source": "data"}, "Choose an image"),
    ],
)
def test_an_unusable_choice_gets_a_sentence(shelf, upload, changes, words):
    with pytest.raises(InputError, match=words):
        Visit(upload).compare(replace(CHOICES, **changes), shelf, None)


def test_an_empty_data_set_is_refused():
    with pytest.raises(InputError, match="no images"):
        opening_index(Dataset("empty", (), ()))


def test_a_port_in_use_gets_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([*COMMAND, f"--port={port}"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == f"Error: Port {port} is in use or reserved; choose another --port.\n"
