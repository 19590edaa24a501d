import json
import os
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from dronedet_core import Detector
from dronedet_core.errors import InputError


@pytest.fixture
def saved(tmp_path):
    Detector.create("rt-detr-nano", ["drone"]).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, edit):
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["dronedet"])
        weights = {name: tensor.clone() for name, tensor in file.get_tensors().items()}
    edit(header, weights)
    save_file(weights, path, {"dronedet": json.dumps(header)})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(format_version=99), "format 99.*upgrade"),
        (lambda header, _: header.pop("format_version"), "header cannot be read"),
        (lambda header, _: header["config"].update(width=10**9), "config.width"),
        (lambda header, _: header["config"]["backbone"].update(width=4096), "the limit"),
        (lambda header, _: header["preprocessing"].update(scale=1000), "preprocessing.scale"),
        (lambda _, weights: weights.popitem(), "do not fit"),
        (lambda _, weights: weights["queries.classify.bias"].fill_(torch.nan), "not finite"),
    ],
)
def test_a_damaged_checkpoint_is_refused(saved, edit, message):
    rewrite(saved, edit)
    with pytest.raises(InputError, match=message):
        Detector.load(saved)


def test_a_cut_file_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        Detector.load(saved)


def test_a_pickle_is_refused_unopened(tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    torch.save(LeavesAMark(), tmp_path / "best.pt")
    with pytest.raises(InputError, match="pickles are never opened"):
        Detector.load(tmp_path / "best.pt")
    assert not (tmp_path / "mark").exists()


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(InputError, match="drone-detr-nano-sky"):
        Detector.load("drone-detr-sky")


def test_a_full_disk_leaves_the_previous_checkpoint_and_no_litter(saved, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        Detector.create("rt-detr-nano", ["bird"]).save(saved)
    assert Detector.load(saved.parent).classes == ["drone"]
    assert list(saved.parent.iterdir()) == [saved]
