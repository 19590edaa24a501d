"""The small presets against YOLO26n, from a file to boxes, in PyTorch and in ONNX Runtime."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from peer import yolo
from PIL import Image
from timing import Job, in_turn, row, table, timed, times, verdict
from workload import FAST, Workload, worded

from dronedet_core.inference.export import export_onnx

MODES = {"YOLO26n": None, "YOLO26n, nms=False": False}
COLUMNS = ("Model", "Frame", "ms", "Frames a second, against the faster YOLO", "Target")
CAVEAT = (
    "\nYOLO26n (Ultralytics {}) has one class and is untrained. It finds next to nothing, so its "
    "NMS has no work, which flatters it. Its ONNX export is not simplified, and nor is ours."
)


def pytorch(work: Workload) -> None:
    table("Against YOLO26n in PyTorch, file to boxes", *COLUMNS)
    detectors = work.small_detectors()
    with yolo(work.peer, work.folder) as call:
        for size in (work.size(320, 256), work.size(), work.size(1920, 1080)):
            frame = work.frame(size)
            jobs: dict[str, Job] = {
                name: partial(call, "run", job=call("prepare_pytorch", frame=frame, nms=nms))
                for name, nms in MODES.items()
            }
            jobs |= {each.name: timed(each.predict, frame) for each in detectors}
            _rows(in_turn(jobs, work.rounds), worded(size), targets=size == work.size())
        print(CAVEAT.format(call("version")))


def onnx(work: Workload) -> None:
    size = work.size()
    frame = work.frame(size)
    whole: dict[str, Job] = {}
    graph: dict[str, Job] = {}
    with yolo(work.peer, work.folder) as call:
        for name, nms in MODES.items():
            numbers = call("prepare_onnx", frame=frame, size=size, nms=nms)
            whole[name], graph[name] = (partial(call, "run", job=job) for job in numbers)
        for detector in work.small_detectors():
            export_onnx(detector, work.folder / "ours.onnx", size)
            session = onnxruntime.InferenceSession(work.folder / "ours.onnx")
            whole[detector.name] = timed(_file_to_boxes, session, frame, detector.threshold)
            graph[detector.name] = timed(session.run, None, {"image": _pixels(frame)})

        table("Against YOLO26n in ONNX Runtime, file to boxes", *COLUMNS)
        _rows(in_turn(whole, work.rounds), worded(size), targets=True)
        table("The graphs alone: ours hold preprocessing and the read-out too", *COLUMNS)
        _rows(in_turn(graph, work.rounds), worded(size), targets=False)
        print(CAVEAT.format(call("version")))


def _pixels(frame: Path) -> np.ndarray:
    return np.asarray(Image.open(frame).convert("RGB"))


def _file_to_boxes(session: onnxruntime.InferenceSession, frame: Path, threshold: float) -> object:
    boxes, scores, *_ = session.run(None, {"image": _pixels(frame)})
    return boxes[scores >= threshold]


def _rows(milliseconds: Mapping[str, float], frame: str, targets: bool) -> None:
    fastest_yolo = min(milliseconds[name] for name in MODES)
    for name, own in milliseconds.items():
        ratio, target = fastest_yolo / own, ""
        if targets and name.startswith(FAST):
            target = verdict("2×", ratio >= 2)
        elif targets and name not in MODES:
            target = verdict("0.33× (3× the time)", ratio >= 1 / 3)
        row(name, frame, own, times(ratio), target)
