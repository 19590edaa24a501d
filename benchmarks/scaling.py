"""Time and memory of each command at ten times the frames, the pixels and the boxes.

    python benchmarks/scaling.py [WORDS]    # only the jobs whose names hold WORDS

Each job runs twice, in a fresh process on files made for it. Imports are not timed, since a fixed
cost would hide a job that grows too fast. Memory is the process's peak, imports included.
"""

import contextlib
import importlib
import io
import json
import multiprocessing
import re
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from dronedet_core.cli import app
from dronedet_core.cli.console import plain_errors
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.video_writer import video_writer

MODEL = "rt-detr-nano"  # the quickest, so that it hides the least
IMPORTED_BY = {
    "train": "dronedet_core.training.loop",
    "predict": "dronedet_core.outputs.predict_files",
    "eval": "dronedet_core.analysis.scores",
    "inspect": "dronedet_core.data.sources",
}
Command = list[object]


def scene(width: int = 320, height: int = 256) -> np.ndarray:
    return simulate_still(1, SceneSettings(width=width, height=height)).pixels


def write_set(folder: Path, frames: int, boxes: int) -> Path:
    """A YOLO set of copies of one image, with its own boxes in each, and results near them."""
    random, rows = np.random.default_rng(0), []
    Image.fromarray(scene()).save(folder / "frame.jpg")
    for split, count in (("train", frames), ("val", 2)):
        for kind in ("images", "labels"):
            (folder / "set" / kind / split).mkdir(parents=True)
        for number in range(count):
            shutil.copyfile(folder / "frame.jpg", folder / f"set/images/{split}/{number}.jpg")
            centres = random.uniform(0.05, 0.95, (boxes, 2))
            lines = (f"0 {x:.4f} {y:.4f} 0.025 0.03125\n" for x, y in centres)
            (folder / f"set/labels/{split}/{number}.txt").write_text("".join(lines))
            corners = np.tile(centres * (320, 256) - 4, (2, 1)) + random.normal(
                0, 1, (2 * boxes, 2)
            )
            rows += [
                {
                    "file_name": f"{number}.jpg",
                    "category_name": "drone",
                    "bbox": [x, y, 8, 8],
                    "score": random.random(),
                }
                for x, y in corners.round(2).tolist()
                if split == "train"
            ]
    (folder / "set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [drone]\n")
    (folder / "found.json").write_text(json.dumps(rows))
    return folder / "set"


def inspect(folder: Path, frames: int = 300, boxes: int = 10) -> Command:
    return ["inspect", write_set(folder, frames, boxes), "--json"]


def evaluate(folder: Path, frames: int = 100, boxes: int = 10) -> Command:
    data = write_set(folder, frames, boxes)
    return ["eval", folder / "found.json", data / "labels/train", "--json"]


def train(folder: Path, frames: int = 300, boxes: int = 10, steps: int = 50) -> Command:
    data = write_set(folder, frames, boxes)
    return ["train", data, "--model", MODEL, "--steps", steps, "--out", folder / "run"]


def predict_video(folder: Path, frames: int) -> Command:
    pixels = scene()[..., None]
    with video_writer(folder / "clip.mp4", 25) as append:
        for number in range(frames):
            append(np.roll(pixels, number, 1))
    outputs = ["--out", folder / "found.json", "--out", folder / "found.mp4"]
    return ["predict", f"{MODEL}-sky", folder / "clip.mp4", *outputs]


def predict_image(folder: Path, pixels: int) -> Command:
    height = round((pixels * 3 / 4) ** 0.5)
    large = np.tile(scene(640, 512), (8, 8))[:height, : pixels // height]
    Image.fromarray(large).save(folder / "large.png")
    return ["predict", f"{MODEL}-sky", folder / "large.png", "--out", folder / "found.json"]


# What writes the job's files, the argument that grows, and its smaller value.
JOBS: dict[str, tuple[Callable[..., Command], str, int]] = {
    "`inspect`": (inspect, "frames", 3000),
    "`train`, 400 steps": (partial(train, steps=400), "frames", 3000),
    "`eval` of saved results": (evaluate, "frames", 3000),
    "`predict`, video to JSON and MP4": (predict_video, "frames", 100),
    "`predict`, one image": (predict_image, "pixels", 1_200_000),
    "`inspect`, 300 frames": (inspect, "boxes", 100),
    "`train`, 50 steps": (train, "boxes", 100),
    "`eval` of saved results, 100 frames": (evaluate, "boxes", 100),
}


def measure(command: Command) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    importlib.import_module(IMPORTED_BY[str(command[0])])
    start = time.perf_counter()
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        plain_errors(),
    ):
        app(list(map(str, command)), standalone_mode=False)
    seconds = time.perf_counter() - start
    # Unlike getrusage's figure, this one is not inherited from the parent.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) * 1024 / 1e6


def main(words: str = "") -> None:
    print("| Job | Grows | Seconds | Ratio | Peak MB | Ratio |\n|---|---|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh_processes:
        for name, (write, grows, size) in JOBS.items():
            if words not in name:
                continue
            figures = []
            for times in (1, 10):
                with TemporaryDirectory() as folder:
                    command = write(Path(folder), **{grows: size * times})
                    figures.append(fresh_processes.apply(measure, (command,)))
            (seconds, memory), (more_seconds, more_memory) = figures
            print(
                f"| {name} | {size:,} → {10 * size:,} {grows} "
                f"| {seconds:.2f} → {more_seconds:.2f} | {more_seconds / seconds:.1f} "
                f"| {memory:.0f} → {more_memory:.0f} | {more_memory / memory:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:2])
