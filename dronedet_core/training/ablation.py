"""Run studies: every row gets the same steps, the same batches and the same recipe."""

import csv
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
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

CURVE_FRAMES, TRACED_FRAMES = 40, 50  # more would take a short run as long as its training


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

    runs: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for seed, row in product(range(seeds), rows):
        runs[row.folder_name(steps, seed), seed].append(row)
    work = (
        delayed(_run)(sharers, dataset, validation, Path(out, "runs", name), steps, seed, device)
        for (name, seed), sharers in runs.items()
    )
    for number, folder in enumerate(Parallel(jobs, return_as="generator_unordered")(work), 1):
        log.info(f"Run {number} of {len(runs)} is done: {folder.name}")

    def measured(row: Row, seed: int) -> Measured:
        path = Path(out, "runs", row.folder_name(steps, seed), row.scores_name)
        return read_json(path, Measured, "a run's scores")

    results = []
    for study in studies:
        table = {row.name: [measured(row, seed) for seed in range(seeds)] for row in study.rows}
        results.append(
            StudyResults(study.name, validation.name, validation.simulated, steps, table)
        )
        _write(results[-1], Path(out, study.file_stem(steps)))
    return results


def _run(
    rows: list[Row],
    dataset: Dataset,
    validation: Dataset,
    folder: Path,
    steps: int,
    seed: int,
    device: str | None,
) -> Path:
    """Train the one model that `rows` share, and score it for each."""
    _refuse_other_defaults(rows[0], RunFolder(folder))
    # Even a finished run is opened, which refuses data other than its own.
    detector = train(
        dataset, folder, rows[0].model, validation=validation, validation_frames=CURVE_FRAMES,
        steps=steps, seed=seed, changes=rows[0].changes, resume=True, device=device,
    )  # fmt: skip
    saved = RunFolder(folder).load()
    points = saved[0].history.rows if saved else []
    curve = [(point["step"], point["AP"]) for point in points if "AP" in point]
    for row in rows:
        if not (folder / row.scores_name).exists():
            scores = measure(detector.changed(row.scored_with), validation)
            with replacing(folder / row.scores_name) as scratch:
                scratch.write_bytes(to_json(scores.changed({"curve": curve})))
    return folder


def _refuse_other_defaults(row: Row, folder: RunFolder) -> None:
    """A run resumes with the settings that it began with, which may not be the other rows'."""
    if saved := folder.load():
        (config, recipe), record = settle(row.model, row.changes), saved[0]
        fitted = recipe.changed({"size": record.recipe.size, "scale": record.recipe.scale})
        if (config, fitted) != (record.header.config, record.recipe):
            raise InputError(
                f"{folder.path} was trained with other defaults than this version's; "
                "choose another folder."
            )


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
