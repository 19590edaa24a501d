"""Each interface that users call, beside a peer or the work that it cannot do without."""

import itertools
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import torch
from peer import yolo, yolo_command
from timing import Job, in_turn, row, table, timed, times
from workload import FAST, Workload, worded

from dronedet_core import Detector
from dronedet_core.data.dataset import to_xywh
from dronedet_core.data.images import read_image
from dronedet_core.data.sources import open_dataset
from dronedet_core.data.video_writer import video_writer
from dronedet_core.inference.devices import has_native_bf16
from dronedet_core.inference.tiling import Size, plan_tiles
from dronedet_core.outputs.predict_files import predict_files
from dronedet_core.training.batches import Batches
from dronedet_core.training.plan import make_plan

QUICKEST = f"{FAST}-sky"  # it hides the least of the time around it
COLUMNS = ("Interface", "Input", "ms", "Baseline", "Its ms", "Time against it")
PYCOCOTOOLS = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
scorer = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
scorer.params.maxDets = [1, 100, 300]
scorer.evaluate()
scorer.accumulate()
"""


def python(work: Workload) -> None:
    detector = Detector.load(QUICKEST, "cpu")
    table(f"In Python, with `{detector.name}`", *COLUMNS)
    for size, frames in ((work.size(320, 256), 30), (work.size(1920, 1080), 4)):
        frame, shown = work.frame(size), worded(size)
        predict = timed(detector.predict, frame)
        forward = _forward_passes(detector, frame, size)
        _compare(work, "`predict`", shown, predict, "its forward passes", forward)
        _compare(work, "`trace`", shown, timed(detector.trace, frame), "`predict`", predict)

        pixels = [np.roll(read_image(frame), shift, 1) for shift in range(work.count(frames))]
        clip = work.folder / f"{shown}.mp4"
        with video_writer(clip, 25) as append:
            for each in pixels:
                append(each)
        in_memory = timed(lambda arrays: [detector.predict(each) for each in arrays], pixels)
        for kind in ("json", "mp4"):
            job = timed(predict_files, detector, clip, [work.folder / f"found.{kind}"])
            name, clip_shown = f"Video to {kind.upper()}", f"{len(pixels)} × {shown}"
            _compare(work, name, clip_shown, job, "`predict` on arrays", in_memory)


def training(work: Workload) -> None:
    preset, cpu = FAST, torch.device("cpu")
    table(f"Training `{preset}`", *COLUMNS)
    for size, crop in ((work.size(), 128), (work.size(1920, 1080), 256)):
        dataset = open_dataset(work.labels(size))
        changes = {"recipe.size": crop // (2 if work.tiny else 1), "recipe.bf16": False}
        plan = make_plan(dataset, preset, changes, None, 0)
        trainer, batches = (
            plan.trainer(cpu),
            Batches(dataset, plan.recipe, plan.header.preprocessing, 0),
        )
        batch = batches[0]
        shown = f"{plan.recipe.batch_size} crops of {plan.recipe.size}², from {worded(size)}"
        step = timed(trainer.step, *batch, 0)
        bare = timed(_forward_and_backward, plan.model, batch[0])
        _compare(work, "Step", shown, step, "the model's forward and backward", bare)
        load = timed(next, map(batches.__getitem__, itertools.count()))
        _compare(work, "Loading a batch, frames cached", shown, load, "a step", step)
        if has_native_bf16(cpu):
            half = make_plan(dataset, preset, changes | {"recipe.bf16": True}, None, 0).trainer(cpu)
            _compare(work, "Step in bf16", shown, timed(half.step, *batch, 0), "fp32", step)


def commands(work: Workload) -> None:
    weights, size = QUICKEST, work.size()
    table(f"Commands, start-up included, with `{weights}`", *COLUMNS, "Peak MB", "Its peak MB")
    dronedet = [sys.executable, "-m", "dronedet_core.cli"]
    with yolo(work.peer, work.folder) as call:
        their_weights = call("untrained")

    def compare(name: str, shown: str, ours: list, baseline: str, theirs: list) -> None:
        lines = [list(map(str, line)) for line in ([*dronedet, *ours], theirs)]
        peaks = [round(_run(line, work.folder, watch=True)) for line in lines]  # warms up, too
        jobs = {number: timed(_run, line, work.folder) for number, line in enumerate(lines)}
        own, other = in_turn(jobs, work.rounds, warm_up=False).values()
        row(name, shown, own, baseline, other, times(own / other), *peaks)

    compare("`--help`", "", ["--help"], "`import numpy`", [sys.executable, "-c", "import numpy"])
    for count in (1, work.count(40)):
        labels, images = work.labels(size, count), work.images(size, count)
        results, shown = labels.with_name("found.json"), f"{count} × {worded(size)}"
        theirs = [*yolo_command(work.peer), their_weights, images]
        ours = ["predict", weights, images, "--out", results, "--device", "cpu"]
        compare("`predict`", shown, ours, "YOLO26n, untrained", theirs)
    for count in (work.count(10), work.count(200)):
        labels = work.labels(size, count)
        results = _results_for(labels)
        theirs = [sys.executable, "-c", PYCOCOTOOLS, labels, results]
        compare(
            "`eval`", f"{count} × 300 detections", ["eval", results, labels], "pycocotools", theirs
        )


def _compare(work: Workload, name: str, shown: str, job: Job, baseline: str, other: Job) -> None:
    ours, theirs = in_turn({"ours": job, "theirs": other}, work.rounds).values()
    row(name, shown, ours, baseline, theirs, times(ours / theirs))


def _forward_passes(detector: Detector, frame: Path, size: Size) -> Job:
    pixels, preprocessing = read_image(frame), detector.header.preprocessing
    inputs = [tile.input(pixels, preprocessing) for tile in plan_tiles(size, preprocessing).tiles]
    return timed(torch.inference_mode()(lambda: [detector.model(each).final for each in inputs]))


def _forward_and_backward(model: torch.nn.Module, images: torch.Tensor) -> None:
    model.zero_grad()
    logits, boxes = model(images).final
    (logits.mean() + boxes.mean()).backward()


def _results_for(labels: Path) -> Path:
    """300 detections a frame, as `predict` saves: each object's box, jittered, again and again."""
    random, rows = np.random.default_rng(0), []
    for frame in open_dataset(labels).frames:
        boxes = np.resize(to_xywh(frame.objects.boxes), (300, 4)) + random.uniform(0, 3, (300, 4))
        rows += [
            {"image_id": frame.id, "category_id": 1, "bbox": box, "score": random.random()}
            for box in boxes.round(2).tolist()
        ]
    results = labels.with_name("jittered.json")
    results.write_text(json.dumps(rows))
    return results


def _run(command: list[str], folder: Path, watch: bool = False) -> float:
    """With `watch`, returns the peak megabytes, sampled: the kernel's figure counts the parent."""
    peak, log = 0, folder / "command.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
    while watch and process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.005)
    if process.wait():
        raise RuntimeError(f"{' '.join(command)} failed:\n{log.read_text()}")
    return peak / 1e6
