"""The memory of a paper-size training step, at batches 1 and 2, and the line through them.

    python benchmarks/training_memory.py gm-detr

On a CPU this is the process's peak resident memory, in fp32; on CUDA, PyTorch's peak reservation.
"""

import multiprocessing
import resource

import torch
import typer

from dronedet_core.data.simulated import simulate_stills, simulated_dataset
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.inference.devices import pick_device
from dronedet_core.inference.preprocessing import padded
from dronedet_core.training.plan import make_plan
from dronedet_core.training.targets import Targets


def peak_gigabytes(model: str, batch: int) -> float:
    """Two steps on whole 720×540 swarms, so that the optimiser's state is counted."""
    dataset, device = simulated_dataset(simulate_stills(0, batch, SceneSettings())), pick_device()
    plan = make_plan(dataset, model, {"recipe.bf16": False}, None, seed=0)
    prepare, frames = plan.header.preprocessing, dataset.frames
    images = [padded(prepare.normalise(prepare.to_tensor(f.read())), 720, 540) for f in frames]
    targets = Targets.of(
        [torch.tensor(frame.objects.boxes) for frame in frames],
        [torch.tensor(frame.objects.labels) for frame in frames],
    )
    trainer = plan.trainer(device)
    for _ in range(2):
        trainer.step(torch.stack(images), targets, progress=0)
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB


def main(model: str) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh_processes:
        one, two = (fresh_processes.apply(peak_gigabytes, (model, batch)) for batch in (1, 2))
    print(f"{model}: batch 1 {one:.1f} GB, batch 2 {two:.1f} GB")
    print(f"Batch 4, extrapolated: {one + 3 * (two - one):.1f} GB")


if __name__ == "__main__":
    typer.run(main)
