"""However a batch is divided, among parts or among processes, the step is the same."""

import json
import os
import socket
import subprocess
import sys

import pytest
import two_processes
from runs import NARROW, NARROW_GM, assert_same_step, one_step
from safetensors.torch import load_file
from scenes import write_coco
from torch.testing import assert_close

from dronedet_core import Detector
from dronedet_core.data.sources import open_dataset

CLASSES = [(1, "drone"), (2, "bird")]


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        *((f"{name}-detr-nano", {}) for name in ("rt", "drone", "salience", "gm")),
        ("rt-detr", NARROW | {"recipe.size": 96}),
        ("gm-detr", NARROW_GM),
    ],
)
def test_accumulated_parts_give_the_gradients_of_the_whole_batch(tmp_path, model, changes):
    dataset = open_dataset(write_coco(tmp_path, categories=CLASSES))
    changes = changes | {"recipe.batch_size": 7}
    assert_same_step(one_step(dataset, model, changes, 3), one_step(dataset, model, changes))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What two processes left after every case. One that hung would exceed the time limit."""
    folder = write_coco(tmp_path_factory.mktemp("team"), categories=CLASSES).parent
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend static"
    address = f"--master-addr 127.0.0.1 --master-port {port}"
    command = [sys.executable, *launch.split(), *address.split(), two_processes.__file__, folder]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with subprocess.Popen(command, env=os.environ | loopback) as launcher:
        try:
            assert launcher.wait(timeout=600) == 0
        finally:
            launcher.terminate()  # which it passes on; a kill would leave its processes behind
    return folder


def both(folder, name):
    return [load_file(folder / f"{name}-{rank}.safetensors") for rank in (0, 1)]


@pytest.mark.parametrize("case", two_processes.STEPS)
def test_two_processes_take_the_step_that_one_would(folder, case):
    first, second = both(folder, case)
    assert_close(first, second, atol=0, rtol=0)
    dataset = two_processes.data_for(case, folder / "train.json")
    assert_same_step(first, one_step(dataset, *two_processes.STEPS[case]))


def test_weights_and_memory_stay_equal_and_a_stopped_team_resumes_exactly(folder):
    first, *others = both(folder, "unbroken") + both(folder, "resumed")
    assert "decoder.memory.bank" in first
    for other in others:
        assert_close(other, first, atol=0, rtol=0)


def test_the_leaders_clock_ends_a_timed_run(folder):
    assert Detector.load(folder / "timed").header.training["steps"] == 2


@pytest.mark.parametrize(
    ("case", "first", "second"),
    [
        ("unbroken", "finished", "finished"),  # though process 1 was unable to write
        ("timed", "finished", "finished"),
        ("stopped", "KeyboardInterrupt", "KeyboardInterrupt"),
        ("taken", "already holds a run", "Process 0 stopped"),
        ("diverged", "Process 1 stopped", "predictions stopped being finite"),
        ("broken", "Process 1 stopped", "ValueError: broken"),
        ("unwritable", "OSError: gone", "Process 0 stopped"),
    ],
)
def test_what_ends_one_process_ends_both(folder, case, first, second):
    for rank, expected in enumerate((first, second)):
        assert expected in json.loads((folder / f"endings-{rank}.json").read_text())[case]
