"""YOLO26n's side of the benchmarks. peer.py runs it in Ultralytics' environment, offline.

    python peer_yolo.py THREADS [WEIGHTS FOLDER]

It answers one JSON request a line, or predicts a folder and ends. It writes in the working folder.
"""

import itertools
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

os.environ |= {
    "YOLO_OFFLINE": "True",
    "YOLO_AUTOINSTALL": "False",
    "YOLO_VERBOSE": "False",
    "YOLO_CONFIG_DIR": str(Path.cwd()),  # the user's own settings stay as they are
    "OMP_NUM_THREADS": sys.argv[1],
}

import numpy as np
import torch
import ultralytics
from ultralytics import YOLO
from ultralytics.utils import ROOT, USER_CONFIG_DIR, YAML

RATE, WARM_UP_STEPS, DECAYING_SHARE = 0.002, 40, 0.6
_jobs: list[Callable[[], object]] = []


def use_all_threads(_: object = None) -> None:
    """Ultralytics leaves a core idle whenever it sets up a model."""
    torch.set_num_threads(int(sys.argv[1]))


@cache
def untrained() -> str:
    """Weights for one class, as dronedet's have: the stock 80 would slow its head."""
    YAML.save("yolo26n.yaml", YAML.load(ROOT / "cfg/models/26/yolo26.yaml") | {"nc": 1})
    model = YOLO("yolo26n.yaml")
    # Without statistics its activations fade towards denormal numbers, which a CPU is slow at.
    for norm in model.model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
    with torch.no_grad():
        model.model.train()(torch.rand(2, 3, 256, 256))
    model.save("untrained.pt")
    return str(Path("untrained.pt").resolve())


def predictor(weights: str | Path, frame: str | Path, **options: Any) -> Callable[..., Any]:
    """It reads frames of the size of `frame` at their full resolution."""
    from PIL import Image

    with Image.open(frame) as image:
        size = [image.height, image.width]
    model = YOLO(weights, task="detect")
    if Path(weights).suffix == ".onnx":  # PyTorch's idle threads would spin against the runtime's
        model.add_callback("on_predict_start", lambda _: torch.set_num_threads(1))
    else:
        model.add_callback("on_predict_start", use_all_threads)
    return partial(model.predict, imgsz=size, device="cpu", verbose=False, **options)


def prepare_pytorch(frame: str, nms: bool | None) -> int:
    """Returns the number to `run` it by."""
    return _added(partial(predictor(untrained(), frame, nms=nms), frame))


def prepare_onnx(frame: str, size: list[int], nms: bool | None) -> list[int]:
    """Two jobs: from a file to boxes, and the graph alone."""
    import onnxruntime

    exported = YOLO(untrained()).export(format="onnx", imgsz=size[::-1], nms=nms, simplify=False)
    path = Path(exported).rename(f"{len(_jobs)}.onnx")
    feed = {"images": np.random.default_rng(0).random((1, 3, *size[::-1]), np.float32)}
    graph = partial(onnxruntime.InferenceSession(path).run, None, feed)
    return [_added(partial(predictor(path, frame), frame)), _added(graph)]


def _added(job: Callable[[], object]) -> int:
    _jobs.append(job)
    return len(_jobs) - 1


def run(job: int) -> float:
    start = time.perf_counter()
    _jobs[job]()
    return time.perf_counter() - start


def version() -> str:
    return str(ultralytics.__version__)


def train(task: str, minutes: float, seed: int, results: str) -> int:
    """Train from scratch, write COCO results for val.json, and return the number of steps.

    The settings suit a short run: no accumulation, images in memory, and a rate that follows the
    clock, where Ultralytics' own would change only between epochs.
    """
    from matplotlib.font_manager import findfont

    shutil.copyfile(findfont("DejaVu Sans"), USER_CONFIG_DIR / "Arial.ttf")  # or it downloads one
    images = json.loads(Path(task, "val.json").read_bytes())["images"]
    side = max(images[0]["width"], images[0]["height"])
    steps = itertools.count(1)

    def follow_the_clock(trainer: Any) -> None:
        left = max(0, 1 - (time.time() - trainer.train_time_start) / (60 * minutes))
        rate = RATE * min(1, next(steps) / WARM_UP_STEPS) * min(1, left / DECAYING_SHARE)
        for group in trainer.optimizer.param_groups:
            group["lr"] = rate

    model = YOLO("yolo26n.yaml")
    model.add_callback("on_train_start", use_all_threads)
    model.add_callback("on_train_batch_start", follow_the_clock)
    model.add_callback("on_predict_start", use_all_threads)
    model.train(
        data=Path(task, "data.yaml"), time=minutes / 60, seed=seed, imgsz=side, batch=4, nbs=4,
        optimizer="AdamW", lr0=RATE, warmup_epochs=0, close_mosaic=0, cache="ram", device="cpu",
        amp=False, val=False, plots=False, project=Path.cwd(),
    )  # fmt: skip
    rows = []
    for image in images:
        (found,) = model.predict(Path(task, image["file_name"]), imgsz=side, conf=0.001)
        rows += [
            {
                "image_id": image["id"],
                "category_name": found.names[int(label)],
                "bbox": [left, top, right - left, bottom - top],
                "score": score,
            }
            for left, top, right, bottom, score, label in found.boxes.data.tolist()
        ]
    Path(results).write_text(json.dumps(rows))
    return next(steps) - 1


def serve() -> None:
    replies, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    for function, arguments in map(json.loads, sys.stdin):
        print(json.dumps(globals()[function](**arguments)), file=replies, flush=True)


if __name__ == "__main__":
    ultralytics.settings.update({"sync": False})
    if sys.argv[2:]:
        weights, folder = map(Path, sys.argv[2:])
        predictor(weights, next(folder.iterdir()))(folder)
    else:
        serve()
