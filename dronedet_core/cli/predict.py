"""`dronedet predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import Device
from dronedet_core.errors import InputError


def predict(
    checkpoint: Annotated[str, Argument(help="A file, a run's folder or shipped weights.")],
    source: Annotated[Path, Argument(help="An image, or a folder of images.", exists=True)],
    out: Annotated[Path, Option(help="The COCO results file to write (.json).")],
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="Default: 0.001, since the file is for scoring.")
    ] = None,
    device: Device = None,
) -> None:
    """Detect objects. An unreadable image is named and skipped, and makes the exit status 1."""
    from dronedet_core.inference.detector import Detector
    from dronedet_core.inference.predict_files import predict_files

    report = predict_files(Detector.load(checkpoint, device), source, out, threshold)
    log.info(
        f"Wrote {report.written_to} (images: {report.images}, detections: {report.detections})."
    )
    if report.interrupted:
        raise KeyboardInterrupt
    if report.problems:
        raise InputError(f"{len(report.problems)} of the images could not be read.")
