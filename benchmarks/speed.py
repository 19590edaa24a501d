"""Time deformable convolution beside torchvision's, and each preset from a file to boxes.

    python benchmarks/speed.py

Run it on a quiet machine. Each figure is the median of several runs, in fp32, on every core.
"""

import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import deform_conv2d

from dronedet_core import Detector
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.models.deformable_conv import deform_conv
from dronedet_core.models.presets import PRESETS


def milliseconds(work: Callable[[], object], repeats: int = 3) -> float:
    work()
    return 1000 * statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def torchvision_deform_conv(
    features: Tensor, offset: Tensor, mask: Tensor, weight: Tensor
) -> Tensor:
    return deform_conv2d(features, offset, weight, padding=1, mask=mask)


def run(operation: Callable[..., Tensor], inputs: list[Tensor], backward: bool) -> None:
    with torch.set_grad_enabled(backward):
        output = operation(*inputs)
    if backward:
        torch.autograd.grad(output.square().sum(), inputs)


def time_deformable_convolution(channels: int, height: int, width: int) -> None:
    shapes = [(1, count, height, width) for count in (channels, 18, 9)] + [
        (channels, channels, 3, 3)
    ]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    for backward in (False, True):
        ours, theirs = (
            milliseconds(partial(run, operation, inputs, backward))
            for operation in (deform_conv, torchvision_deform_conv)
        )
        print(
            f"DCN {channels}×{height}×{width}, {'with backward' if backward else 'forward'}: "
            f"{ours:.0f} ms, torchvision {theirs:.0f} ms, {theirs / ours:.1f}×"
        )


def time_presets(folder: Path) -> None:
    sizes = [(320, 256), (640, 512), (1920, 1080)]
    for width, height in sizes:
        scene = simulate_still(0, SceneSettings(width=width, height=height))
        Image.fromarray(scene.pixels).save(folder / f"{width}×{height}.png")
    for preset in PRESETS:
        detector = Detector.create(preset, ["drone"])
        nano = (
            detector.header.config.any_size
        )  # the others resize, so the file's size matters little
        for width, height in sizes if nano else sizes[1:2]:
            predict = partial(detector.predict, folder / f"{width}×{height}.png")
            print(f"{preset}, {width}×{height}: {milliseconds(predict, 7 if nano else 3):.0f} ms")


if __name__ == "__main__":
    time_deformable_convolution(48, 128, 160)
    time_deformable_convolution(256, 80, 80)
    with TemporaryDirectory() as scratch:
        time_presets(Path(scratch))
