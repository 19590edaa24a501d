"""Paper-size models against their baselines, and how well each preset uses the processor."""

from collections.abc import Callable
from contextlib import ExitStack
from unittest.mock import patch

import torch
from timing import Job, in_turn, row, table, timed, times, verdict
from torch import Tensor, nn
from torchvision.ops import deform_conv2d
from workload import Workload

from dronedet_core import Detector
from dronedet_core.analysis.catalogue import count_gflops
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.devices import has_native_bf16
from dronedet_core.models.deformable_conv import DeformableConv, deform_conv
from dronedet_core.models.layers import ConvNorm
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.batches import Batches
from dronedet_core.training.plan import make_plan

CPU = torch.device("cpu")
PLAIN = "torchvision's `deform_conv2d`, unfolded"


def paper(work: Workload) -> None:
    side = work.size()[0]
    table(
        f"Paper-size models at {side}², batch 1",
        *("Measure", "ms", "Baseline", "Its ms", "Speed against it", "Target"),
    )
    images = torch.rand(1, 3, side, side)
    model = _model("drone-detr")
    job = _inference(model, images)
    _compare(work, "`drone-detr`, inference", job, PLAIN, _plainly(model, job), 2)

    dataset = open_dataset(work.labels(work.size()))
    recipe = {"bf16": False, "batch_size": 1, "augmentation": "none", "size": side}
    plan = make_plan(dataset, "drone-detr", {f"recipe.{k}": v for k, v in recipe.items()}, None, 0)
    batch = Batches(dataset, plan.recipe, plan.header.preprocessing, 0)[0]
    job = timed(plan.trainer(CPU).step, *batch, 0)
    job()  # the baseline is too slow to warm up too, and shares the optimiser's state
    baseline = _plainly(plan.model, job)
    _compare(work, "`drone-detr`, training step", job, PLAIN, baseline, 3, warm_up=False)

    job, baseline = (_inference(each, images) for each in (_model("rt-detr"), their_rt_detr()))
    _compare(work, "`rt-detr`, inference", job, "transformers' RT-DETR-R18", baseline, 1.3)

    for shape in ((48, side // 5, side // 4), (256, side // 8, side // 8)):
        for backward in (False, True):
            job, baseline = _deformable_convolutions(*shape, backward)
            name = f"DCN {'×'.join(map(str, shape))}{', with backward' * backward}"
            _compare(work, name, job, "torchvision's `deform_conv2d`", baseline)


def flops(work: Workload) -> None:
    side, bf16 = work.size()[0], has_native_bf16(CPU)
    table(
        f"Use of the processor at {side}², forward pass alone",
        *("Model", "GFLOPs", "ms", "GFLOP/s", "Of the convolution rate", "Target", "bf16 adds"),
    )
    convolution = nn.Conv2d(256, 256, 3, padding=1, bias=False)
    features = torch.rand(1, 256, side // 4, side // 4)
    features = features.contiguous(memory_format=torch.channels_last)
    gflops = {"3×3 convolution": 2e-9 * convolution.weight.numel() * (side // 4) ** 2}
    subjects: dict[str, tuple[nn.Module, Tensor]] = {"3×3 convolution": (convolution, features)}
    for preset in work.presets():
        gflops[preset] = count_gflops(PRESETS[preset], 1, side, side)
        subjects[preset] = (_model(preset), torch.rand(1, 3, side, side))
    jobs = {
        (name, half): _inference(*subject, bf16=half)
        for name, subject in subjects.items()
        for half in (False, True)[: 1 + bf16]
    }
    milliseconds = in_turn(jobs, work.rounds)
    rates = {name: 1000 * count / milliseconds[name, False] for name, count in gflops.items()}
    for name, rate in rates.items():
        share, own = rate / rates["3×3 convolution"], milliseconds[name, False]
        target = verdict("60%", share >= 0.6) if name in PRESETS else ""
        gain = times(own / milliseconds[name, True]) if bf16 else "not native"
        row(name, gflops[name], own, rate, f"{share:.0%}", target, gain)
    print("\nSampling, norms and activations take time, but are not counted as FLOPs.")


def _compare(
    work: Workload,
    name: str,
    job: Job,
    baseline_name: str,
    baseline: Job,
    target: float | None = None,
    warm_up: bool = True,
) -> None:
    ours, theirs = in_turn({"ours": job, "theirs": baseline}, work.rounds, warm_up).values()
    outcome = verdict(f"{target}×", theirs / ours >= target) if target else ""
    row(name, ours, baseline_name, theirs, times(theirs / ours), outcome)


def _model(preset: str) -> nn.Module:
    return Detector.create(preset, ["drone"], "cpu").model


def _inference(model: nn.Module, images: Tensor, bf16: bool = False) -> Job:
    def forward() -> None:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            model(images)

    return timed(forward)


def _plainly(model: nn.Module, job: Job) -> Job:
    """The same job with torchvision's deformable convolution, and BatchNorm as a step apart."""

    def plain_job() -> float:
        with ExitStack() as patches:
            patches.enter_context(patch.object(ConvNorm, "is_affine", False, create=True))
            for module in model.modules():
                if isinstance(module, DeformableConv):
                    patches.enter_context(patch.object(module, "convolve", _their_deform_conv))
            return job()

    return plain_job


def _their_deform_conv(features: Tensor, offset: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    return deform_conv2d(features, offset, weight, padding=1, mask=mask)


def _deformable_convolutions(channels: int, height: int, width: int, backward: bool) -> list[Job]:
    shapes = [*((1, n, height, width) for n in (channels, 18, 9)), (channels, channels, 3, 3)]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def run(convolve: Callable[..., Tensor]) -> None:
        with torch.set_grad_enabled(backward):
            output = convolve(*inputs)
        if backward:
            torch.autograd.grad(output.square().sum(), inputs)

    return [timed(run, convolve) for convolve in (deform_conv, _their_deform_conv)]


def their_rt_detr() -> nn.Module:
    from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrResNetConfig

    backbone = {
        "depths": [2, 2, 2, 2],
        "hidden_sizes": [64, 128, 256, 512],
        "layer_type": "basic",
        "out_indices": [2, 3, 4],
    }
    config = {
        "backbone_config": RTDetrResNetConfig.from_dict(backbone),
        "encoder_in_channels": [128, 256, 512],
        "hidden_expansion": 0.5,
        "decoder_layers": 3,
        "id2label": {0: "drone"},
    }
    model = RTDetrForObjectDetection(RTDetrConfig.from_dict(config))
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):  # its scales start near 0, and denormals are slow
            nn.init.ones_(norm.weight)
    return model.eval()
