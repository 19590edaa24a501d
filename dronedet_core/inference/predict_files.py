"""Run a detector over image files, and write what it finds as it goes."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from dronedet_core.data.images import find_images
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.results_writer import is_results_file, results_writer

log = logging.getLogger(__name__)


@dataclass
class PredictionReport:
    written_to: Path
    images: int = 0
    detections: int = 0
    problems: list[str] = field(default_factory=list)
    interrupted: bool = False


def predict_files(
    detector: Detector, source: Path, out: Path, threshold: float | None = None
) -> PredictionReport:
    """Unreadable images are skipped, and Ctrl-C keeps the results so far, in NAME.partial.json."""
    if out.suffix.lower() != ".json":
        raise InputError(f"{out} must end in .json: results are written as a COCO results list.")
    partial = out.with_suffix(".partial.json")  # never to be mistaken for whole results
    for path in (out, partial):
        if path.exists() and not is_results_file(path):
            raise InputError(
                f"{path} exists and holds something other than results; choose another name."
            )
    root, paths = (source, find_images(source)) if source.is_dir() else (source.parent, [source])
    if not paths:
        raise InputError(f"{source} holds no images.")

    report = PredictionReport(out)
    threshold = SCORING_THRESHOLD if threshold is None else threshold
    with results_writer(partial) as append:
        try:
            for path in tqdm(paths, unit="image", leave=False, disable=None):
                try:
                    found = detector.predict(path, threshold)
                except InputError as error:
                    report.problems.append(str(error))
                    if len(report.problems) == len(paths):
                        raise  # with nothing to write, earlier results stay
                    log.warning(f"Skipped: {error}")
                    continue
                append(path.relative_to(root).as_posix(), found)
                report.images += 1
                report.detections += len(found)
        except KeyboardInterrupt:
            log.warning(f"Stopped after {report.images} of {len(paths)} images.")
            report.interrupted, report.written_to = True, partial
    if not report.interrupted:
        partial.replace(out)
    return report
