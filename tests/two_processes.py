"""What each process does in test_team.py: `torchrun ... two_processes.py FOLDER`."""

import json
import math
import signal
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from runs import NARROW, NARROW_GM, one_step, quick_run, signalling
from safetensors.torch import save_file

from dronedet_core.data.dataset import Objects
from dronedet_core.data.sources import open_dataset
from dronedet_core.training import loop
from dronedet_core.training.batches import Batches
from dronedet_core.training.run_folder import RunFolder
from dronedet_core.training.team import Team
from dronedet_core.training.trainer import Trainer

STEPS = {
    "crops": ("gm-detr-nano", {"recipe.batch_size": 5}),
    "one mosaic for two": ("gm-detr-nano", {"recipe.mosaic_share": 1}),
    "denoising, uneven sizes": ("gm-detr", NARROW_GM | {"recipe.batch_size": 8}),
    "boxes in one image": ("rt-detr", NARROW | {"recipe.augmentation": "none", "recipe.size": 96}),
}


def data_for(case, labels):
    dataset = open_dataset(labels)
    if case != "boxes in one image":
        return dataset
    empty = [replace(frame, objects=Objects.of()) for frame in dataset.frames[1:4]]
    return replace(dataset, frames=(dataset.frames[0], *empty))


def main(folder):
    team, labels, endings = Team.join("cpu"), folder / "train.json", {}
    for case, (model, changes) in STEPS.items():
        found = one_step(data_for(case, labels), model, changes, 2, team)
        save_file(found, folder / f"{case}-{team.rank}.safetensors")

    def attempt(name, rank=None, fault=None, out=None, **options):
        """Run with `fault` in place in process `rank` alone, and note how it ended."""
        if team.rank == rank:
            fault.start()
        try:
            detector = quick_run(labels, folder / (out or name), "gm-detr-nano", **options)
            state = detector.model.state_dict()
            kept = {key: state[key].contiguous() for key in state if "running_" not in key}
            save_file(kept, folder / f"{name}-{team.rank}.safetensors")
            endings[name] = "finished"
        except (Exception, KeyboardInterrupt) as error:
            endings[name] = f"{type(error).__name__}: {error}"
        patch.stopall()

    step = Trainer.step
    attempt("unbroken", 1, patch.object(RunFolder, "_writing", None), validation=labels)
    attempt("taken", out="unbroken")
    ctrl_c = patch.object(Trainer, "step", signalling(step, 2, signal.SIGINT))
    attempt("stopped", 1, ctrl_c, validation=labels)
    attempt("resumed", out="stopped", resume=True)
    clock = SimpleNamespace(monotonic=count(step=30).__next__)
    attempt("timed", 0, patch.object(loop, "time", clock), steps=None, minutes=1)
    nan = patch.object(Trainer, "step", lambda self, x, *rest: step(self, x * math.nan, *rest))
    attempt("diverged", 1, nan)
    attempt("broken", 1, patch.object(Batches, "__getitem__", side_effect=ValueError("broken")))
    attempt("unwritable", 0, patch.object(RunFolder, "save_model", side_effect=OSError("gone")))
    (folder / f"endings-{team.rank}.json").write_text(json.dumps(endings))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
