"""Paper-size models on a GPU: the forward pass alone, at batch 1."""

from collections.abc import Callable

import torch
from speed_paper import their_rt_detr
from timing import Job, in_turn, row, table, timed, times, verdict
from torch import Tensor
from workload import Workload

from dronedet_core import Detector
from dronedet_core.inference.cuda_graphs import PLAIN_PASSES, Replayer

# The input's width and height, and the frames a second to reach. GM-DETR's frames are 720 × 540.
MODELS = {
    "rt-detr": (640, 640, None),
    "drone-detr": (640, 640, 150),
    "salience-detr": (736, 544, None),
    "gm-detr": (736, 544, 60),
}


def gpu(work: Workload) -> None:
    if not torch.cuda.is_available():
        print("\nThere is no GPU here to time.")
        return
    table(
        f"{torch.cuda.get_device_name()}, frames a second",
        *("Model", "Input", "Plain", "Replayed", "Replayed in bf16", "Target, replayed"),
    )
    for preset, (width, height, target) in MODELS.items():
        model = Detector.create(preset, ["drone"], "cuda").model
        images = torch.rand(1, 3, height, width, device="cuda")
        jobs = [_job(model, images), *(_job(Replayer(model), images, bf16) for bf16 in (0, 1))]
        if preset == "rt-detr":
            jobs += [_job(their_rt_detr().cuda(), images, bf16) for bf16 in (0, 1)]
        for job in jobs * PLAIN_PASSES:  # so that the warm-up is the call that records
            job()
        rates = [1000 / ms for ms in in_turn(dict(enumerate(jobs)), work.rounds).values()]
        outcome = verdict(str(target), rates[1] >= target) if target else ""
        if theirs := rates[3:]:
            name = "transformers' RT-DETR-R18, never replayed"
            row(name, f"{width}×{height}", theirs[0], "", f"{theirs[1]:.1f}, plain", "")
            ratio = rates[1] / max(theirs)
            outcome = f"{times(ratio)} its faster precision; {verdict('2×', ratio >= 2)}"
        row(preset, f"{width}×{height}", *rates[:3], outcome)


def _job(model: Callable[[Tensor], object], images: Tensor, bf16: int = 0) -> Job:
    def forward() -> None:
        mixed = torch.autocast("cuda", torch.bfloat16, bool(bf16), cache_enabled=False)
        with torch.inference_mode(), mixed:
            model(images)
        torch.cuda.synchronize()

    return timed(forward)
