"""Time each interface beside its peer or baseline, and print Markdown tables with the targets.

    make bench                                  # everything
    make bench ARGS="yolo onnx --data FOLDER"   # some sections, on your own frames

Run it on a quiet machine. Jobs take turns on the CPU, in fp32 unless a table says bf16, and each
figure is a median. Each section has a fresh process, whose peak memory follows its tables.
"""

import importlib
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from peer import PEER, peer_python

from dronedet_core.cli.console import plain_errors

# The module and the function behind each name. This process imports none, so that it stays small.
SECTIONS = {
    "yolo": ("speed_yolo", "pytorch"),
    "onnx": ("speed_yolo", "onnx"),
    "paper": ("speed_paper", "paper"),
    "flops": ("speed_paper", "flops"),
    "gpu": ("speed_gpu", "gpu"),
    "python": ("speed_interfaces", "python"),
    "training": ("speed_interfaces", "training"),
    "commands": ("speed_interfaces", "commands"),
}
WITH_PEER = {"yolo", "onnx", "commands"}


def run_section(name: str, **settings: Any) -> None:
    import torch
    from workload import Workload

    module, function = SECTIONS[name]
    torch.manual_seed(0)
    getattr(importlib.import_module(module), function)(Workload(**settings))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    print(f"\nThreads: {torch.get_num_threads()}. Peak memory of `{name}`: {peak:,.0f} MB.")


def main(
    sections: Annotated[list[str] | None, typer.Argument(help=", ".join(SECTIONS))] = None,
    data: Annotated[Path | None, typer.Option(exists=True, help="Default: simulated.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Turns that each job takes.")] = 3,
    peer: Annotated[Path, typer.Option(help="Ultralytics' environment.")] = PEER,
    checkpoint: Annotated[list[str] | None, typer.Option(help="Also time it against YOLO.")] = None,
    tiny: Annotated[bool, typer.Option("--tiny", help="Only check that it all runs.")] = False,
) -> None:
    sections = sections or list(SECTIONS)
    if unknown := set(sections) - set(SECTIONS):
        raise typer.BadParameter(f"no section {min(unknown)}; choose from {', '.join(SECTIONS)}.")
    if WITH_PEER & set(sections):
        peer_python(peer)
    frames = f"Frames of {data.name}, resized" if data else "Simulated scenes"
    caveat = " Tiny inputs: these figures and verdicts mean nothing." * tiny
    libraries = f"PyTorch {version('torch')}, ONNX Runtime {version('onnxruntime')}"
    print(f"{frames}; {libraries}.{caveat}", flush=True)
    with TemporaryDirectory() as folder:
        settings: dict[str, Any] = {
            "folder": Path(folder),
            "data": data,
            "peer": peer,
            "tiny": tiny,
        }
        settings["checkpoints"] = checkpoint or []
        for name in sections:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
                fresh_process.submit(run_section, name, rounds=rounds, **settings).result()


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
