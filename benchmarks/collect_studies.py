"""Store finished studies for the notebooks, and write their tables beside the papers' figures.

    python benchmarks/collect_studies.py STUDIES

Runs that shared a machine cannot time themselves, so each row is timed here, on the CPU, in turn
with the other rows of its table. Run it on a quiet machine.
"""

import json
from dataclasses import replace
from pathlib import Path

import typer
from pydantic_core import to_json
from timing import in_turn, timed

from dronedet_core import Detector
from dronedet_core.analysis.ablations import Ablations
from dronedet_core.analysis.published import PUBLISHED
from dronedet_core.analysis.study_results import StudyResults
from dronedet_core.data.json_file import read_json
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.models.build import build_model
from dronedet_core.training.plan import settle
from dronedet_core.training.studies import Study, named_study

RESULTS = Path(__file__).resolve().parent.parent / "notebooks/results"
TABLES_BEGIN = "\n## Tables\n"
SCORES = ("AP_common", "AP", "AP50")
WITH_CURVES = ("gm-table4", "drone-table6")
OWN_MEASURES = {
    "gm-table4": ("recall_under_16", "token_at_2", "recall_touching", "class_confusion"),
    "gm-table5": ("recall_under_16", "recall_16_to_32", "recall_over_32"),
    "gm-table6": ("class_confusion",),
    "gm-figure8": ("token_at_2",),
    "gm-cas-unaided": ("token_at_2",),
    "gm-gre-unaided": ("recall_touching",),
    "drone-table6": ("recall_under_16", "recall_16_to_32", "recall_over_32"),
    "drone-p2-unaided": ("recall_under_16",),
}


def latencies(study: Study, scale: float) -> dict[str, float]:
    """From the pixels of a 640 × 512 frame to boxes. Weights do not change the work."""
    pixels, jobs = simulate_still(0, SceneSettings(width=640, height=512)).pixels, {}
    for row in study.rows:
        config, _ = settle(row.model, {**row.changes, **row.scored_with})
        header = Detector.create(row.model, list("abcd"), "cpu").header
        header = header.changed({"config": config, "preprocessing.scale": scale})
        detector = Detector(build_model(config, len(header.classes)), header)
        jobs[row.name] = timed(detector.predict, pixels)
    return in_turn(jobs, rounds=3)


def main(studies: Path, scale: float = 0.71) -> None:
    """`scale` is the one that the runs printed."""
    files = {name: list(studies.glob(f"{named_study(name).name}-*.json")) for name in PUBLISHED}
    if unclear := [name for name, paths in files.items() if len(paths) != 1]:
        raise typer.BadParameter(f"{studies} must hold one JSON file each of {', '.join(unclear)}.")
    for name, (path,) in files.items():
        study = named_study(name)
        results, times = read_json(path, StudyResults, "a study"), latencies(study, scale)
        unplotted = {} if name in WITH_CURVES else {"curve": ()}
        rows = {
            row: [run.changed({"milliseconds": times[row], **unplotted}) for run in runs]
            for row, runs in results.rows.items()
        }
        short = json.loads(to_json(replace(results, rows=rows)), parse_float=_rounded)
        (RESULTS / f"{name}.json").write_text(json.dumps(short) + "\n")
    page, stored = RESULTS / "README.md", Ablations(RESULTS)
    tables = (stored.table(name, (), SCORES + OWN_MEASURES.get(name, ())) for name in PUBLISHED)
    prose = page.read_text(encoding="utf-8").partition(TABLES_BEGIN)[0]
    page.write_text("\n".join([prose + TABLES_BEGIN, "\n\n".join(tables), ""]), encoding="utf-8")


def _rounded(text: str) -> float:
    return round(float(text), 4)


if __name__ == "__main__":
    typer.run(main)
