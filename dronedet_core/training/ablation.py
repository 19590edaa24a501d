"""Run studies: every row gets the same steps, the same batches and the same recipe."""

import csv
import logging
import os
from pathlib import Path
from statistics import median

from dronedet_core.analysis.catalogue import count_gflops
from dronedet_core.analysis.study_results import Measured, StudyResults
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError
from dronedet_core.files import replacing
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.results_writer import csv_cell
from dronedet_core.plots.study import plot_study
from dronedet_core.training.frame_store import Reader
from dronedet_core.training.loop import train
from dronedet_core.training.plan import settle
from dronedet_core.training.studies import Study
from dronedet_core.training.validation import validate

log = logging.getLogger(__name__)

MEASURED = "measured.json"


def run_study(
    study: Study,
    dataset: Dataset,
    validation: Dataset,
    out: str | os.PathLike[str],
    steps: int,
    seeds: int = 1,
    device: str | None = None,
) -> StudyResults:
    """Train what `out` does not hold yet, then write the study's table and plot there.

    All rows finish one seed before the next begins, so that a stopped study is of use with fewer.
    """
    check_study(study, validation)
    stem = Path(out) / study.file_stem(steps)
    rows: dict[str, list[Measured]] = {row.name: [] for row in study.rows}
    for seed in range(seeds):
        for row in study.rows:
            log.info(f"{study.name}, row {row.name}, seed {seed}")
            folder = Path(out) / "runs" / row.folder_name(steps, seed)
            # Even a finished run is opened, which refuses data other than its own.
            detector = train(
                dataset, folder, row.model, validation=validation, steps=steps, seed=seed,
                changes=row.changes, resume=True, device=device,
            )  # fmt: skip
            if not (folder / MEASURED).exists():
                with replacing(folder / MEASURED) as scratch:
                    scratch.write_text(measure(detector, validation).model_dump_json())
            rows[row.name].append(read_json(folder / MEASURED, Measured, "a run's scores"))
    results = StudyResults(study.name, validation.name, validation.simulated, steps, rows)
    _write(results, stem)
    return results


def check_study(study: Study, validation: Dataset) -> None:
    """So that a slip in the last row does not show hours later."""
    for row in study.rows:
        settle(row.model, row.changes)
    if not any(len(frame.objects) for frame in validation.frames):
        raise InputError(f"{validation.name} has no objects to score a study by.")


def measure(detector: Detector, validation: Dataset) -> Measured:
    verdict = validate(detector, Reader(validation), len(validation.frames))
    assert verdict is not None, "nothing here gives up"
    header = detector.header
    size = header.preprocessing.resized(*header.preprocessing.frame_size or (640, 512))
    width, height = (side + -side % 32 for side in size)
    return Measured.model_validate(
        {name: verdict.final[name] for name in ("AP", "AP50", "AP_common")}
        | {
            "proposal_AP": verdict.scores.get("proposal_AP"),
            "parameters": detector.parameter_count,
            "gflops": count_gflops(header.config, len(header.classes), width, height),
            "milliseconds": 1000 * median(verdict.seconds),
            "training_seconds": header.training["seconds"],
        }
    )


def _write(results: StudyResults, stem: Path) -> None:
    with replacing(stem.with_suffix(".csv")) as scratch, scratch.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["row", "seed", *Measured.model_fields])
        for name, runs in results.rows.items():
            table.writerows([csv_cell(name), n, *dict(run).values()] for n, run in enumerate(runs))
    with replacing(stem.with_suffix(".md")) as scratch:
        scratch.write_text(results.table(), encoding="utf-8")
    with replacing(stem.with_suffix(".png")) as scratch:
        plot_study(results).savefig(scratch, dpi=110)
