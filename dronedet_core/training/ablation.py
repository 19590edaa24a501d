"""Run studies: every row gets the same steps, the same batches and the same recipe."""

import csv
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from joblib import Parallel, delayed
from pydantic_core import to_json

from dronedet_core.analysis.catalogue import count_gflops
from dronedet_core.analysis.module_measures import recall_measures, token_measures
from dronedet_core.analysis.study_results import Measured, StudyResults
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError
from dronedet_core.files import replacing
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.preprocessing import whole_cells
from dronedet_core.inference.results_writer import csv_cell
from dronedet_core.plots.study import plot_study
from dronedet_core.training.frame_store import Reader
from dronedet_core.training.loop import train
from dronedet_core.training.plan import settle
from dronedet_core.training.run_folder import RunFolder
from dronedet_core.training.studies import Row, Study
from dronedet_core.training.validation import validate

log = logging.getLogger(__name__)

MEASURED = "measured.json"
TRACED_FRAMES = 100


def run_studies(
    studies: Sequence[Study],
    dataset: Dataset,
    validation: Dataset,
    out: str | os.PathLike[str],
    steps: int,
    seeds: int = 1,
    device: str | None = None,
    jobs: int = 1,
) -> list[StudyResults]:
    """Train what `out` does not hold yet, `jobs` runs at a time, and write each study's files.

    All rows finish one seed before the next begins, so that a stopped study is of use with fewer.
    """
    rows = [row for study in studies for row in study.rows]
    for row in rows:  # so that a slip in the last row does not show hours later
        settle(row.model, row.changes)
    if not any(len(frame.objects) for frame in validation.frames):
        raise InputError(f"{validation.name} has no objects to score a study by.")

    runs = {row.folder_name(steps, seed): (row, seed) for seed in range(seeds) for row in rows}
    work = (
        delayed(_run)(row, dataset, validation, Path(out, "runs", name), steps, seed, device)
        for name, (row, seed) in runs.items()
    )
    measured = {}
    for name, run in zip(runs, Parallel(jobs, return_as="generator")(work), strict=True):
        measured[name] = run
        log.info(f"Run {len(measured)} of {len(runs)}, {name}: AP {100 * run.AP:.1f}")

    results = []
    for study in studies:
        table = {
            row.name: [measured[row.folder_name(steps, seed)] for seed in range(seeds)]
            for row in study.rows
        }
        results.append(
            StudyResults(study.name, validation.name, validation.simulated, steps, table)
        )
        _write(results[-1], Path(out, study.file_stem(steps)))
    return results


def _run(
    row: Row,
    dataset: Dataset,
    validation: Dataset,
    folder: Path,
    steps: int,
    seed: int,
    device: str | None,
) -> Measured:
    # Even a finished run is opened, which refuses data other than its own.
    detector = train(
        dataset, folder, row.model, validation=validation, steps=steps, seed=seed,
        changes=row.changes, resume=True, device=device,
    )  # fmt: skip
    if not (folder / MEASURED).exists():
        saved = RunFolder(folder).load()
        points = saved[0].history.rows if saved else []
        curve = [(point["step"], point["AP"]) for point in points if "AP" in point]
        with replacing(folder / MEASURED) as scratch:
            scratch.write_bytes(to_json(measure(detector, validation).changed({"curve": curve})))
    return read_json(folder / MEASURED, Measured, "a run's scores")


def measure(detector: Detector, validation: Dataset) -> Measured:
    verdict = validate(detector, Reader(validation), len(validation.frames))
    assert verdict is not None, "nothing here gives up"
    header, modules = detector.header, recall_measures(verdict.pool)
    if header.config.encoder.kind == "sparse":
        frames = verdict.pool.frames[:: -(-len(verdict.pool.frames) // TRACED_FRAMES)]
        traced = ((detector.trace(frame.read()).filtered, frame.objects) for frame in frames)
        modules |= token_measures((tokens, objects) for tokens, objects in traced if tokens)
    size = header.preprocessing.resized(*header.preprocessing.frame_size or (640, 512))
    return Measured.model_validate(
        {name: verdict.final[name] for name in ("AP", "AP50", "AP_common")}
        | {
            "proposal_AP": verdict.scores.get("proposal_AP"),
            "parameters": detector.parameter_count,
            "gflops": count_gflops(header.config, len(header.classes), *map(whole_cells, size)),
            "milliseconds": 1000 * median(verdict.seconds),
            "training_seconds": header.training["seconds"],
            "modules": modules,
        }
    )


def _write(results: StudyResults, stem: Path) -> None:
    lines = [
        {"row": csv_cell(name), "seed": seed}
        | run.model_dump(exclude={"modules", "curve"})
        | run.modules
        for name, runs in results.rows.items()
        for seed, run in enumerate(runs)
    ]
    with replacing(stem.with_suffix(".csv")) as scratch, scratch.open("w", newline="") as file:
        table = csv.DictWriter(file, list({name: None for line in lines for name in line}))
        table.writeheader()
        table.writerows(lines)
    with replacing(stem.with_suffix(".json")) as scratch:
        scratch.write_bytes(to_json(results))
    with replacing(stem.with_suffix(".md")) as scratch:
        scratch.write_text(results.table(), encoding="utf-8")
    with replacing(stem.with_suffix(".png")) as scratch:
        plot_study(results).savefig(scratch, dpi=110)
