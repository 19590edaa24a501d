"""`dronedet predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import CheckpointPolarity, Device, Tile, WindowOption
from dronedet_core.errors import InputError


def predict(
    checkpoint: Annotated[str, Argument(help="A file, a run's folder or shipped weights.")],
    source: Annotated[Path, Argument(help="An image, a video, or a folder of them.", exists=True)],
    out: Annotated[
        list[Path],
        Option(
            help="A .json (COCO results), .csv or .mp4 file, a .png or .jpg for one image, "
            "or a folder for pictures. Repeat it for several."
        ),
    ],
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, help="Default: the checkpoint's own; 0.001 in JSON, for scoring."),
    ] = None,
    polarity: CheckpointPolarity = None,
    window: WindowOption = None,
    tile: Tile = None,
    device: Device = None,
) -> None:
    """Detect objects. An unreadable file is named and skipped, and makes the exit status 1."""
    from dronedet_core.inference.detector import Detector
    from dronedet_core.outputs.predict_files import predict_files

    detector = Detector.load(checkpoint, device)
    reading = detector.choose_reading(polarity, window)
    report = predict_files(detector, source, out, threshold, reading, tile)
    if report.stopped_by:
        log.warning("Stopped early; the results so far are kept.")
    for path, detections in report.written.items():
        log.info(f"Wrote {path} (frames: {report.frames}, detections: {detections}).")
    if report.stopped_by:
        raise report.stopped_by
    if report.problems:
        raise InputError(f"{len(report.problems)} of the files could not be read to the end.")
