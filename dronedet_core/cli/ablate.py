"""`dronedet ablate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import Data, Device, parse_settings
from dronedet_core.errors import InputError


def ablate(
    study: Annotated[
        str,
        Argument(
            help="gm-table4 to gm-table7, gm-figure8, drone-table5, drone-table6, gm-cas-unaided, "
            "gm-gre-unaided, drone-p2-unaided or small-presets, "
            "with commas between several; or a preset, with --row."
        ),
    ],
    data: Data,
    out: Annotated[Path, Option(help="The folder for runs and tables. Studies may share one.")],
    steps: Annotated[int, Option(min=1, help="For each run.")] = 1000,
    seeds: Annotated[int, Option(min=1, help="Runs for each row.")] = 1,
    jobs: Annotated[int, Option(min=1, help="Runs at once. A GPU has room for many.")] = 1,
    size: Annotated[Literal["nano", "paper"], Option(help="Of a study's models.")] = "nano",
    val: Annotated[str | None, Option(help="Data to score on. Default: DATA's val split.")] = None,
    rows: Annotated[
        list[str] | None,
        Option(
            "--row", metavar="'KEY=VALUE ...'", help="A variant of the preset. May be repeated."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="For every row.")
    ] = None,
    device: Device = None,
) -> None:
    """Train and score each row of a study. The same command goes on where it stopped."""
    from dronedet_core.data.sources import open_training
    from dronedet_core.training.ablation import run_studies
    from dronedet_core.training.studies import named_study

    changes, variants = parse_settings(settings), [parse_settings(r.split()) for r in rows or []]
    studies = [named_study(name.strip(), size, changes, variants) for name in study.split(",")]
    dataset, validation = open_training(data, val)
    if validation is None:
        raise InputError(f"{data} has no val split to score a study on; give --val.")
    for results in run_studies(studies, dataset, validation, out, steps, seeds, device, jobs):
        print(results.table())
    log.info(f"The tables and plots are in {out}.")
