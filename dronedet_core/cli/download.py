"""`dronedet download`."""

import shlex
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from tqdm import tqdm
from typer import Argument, Option

from dronedet_core.cli.console import log


def download(
    name: Annotated[Literal["halmstad", "hit-uav"], Argument(help="The data set.")],
    out: Annotated[
        Path | None,
        Option(help="A new or empty folder. Default: ./NAME, or your cache folder for a sample."),
    ] = None,
    sample: Annotated[
        bool, Option("--sample", help="Only a megabyte or two of val, which the explorer can show.")
    ] = False,
    mirror: Annotated[
        str | None,
        Option(
            metavar="URL", envvar="DRONEDET_MIRROR", help="Stands in for raw.githubusercontent.com."
        ),
    ] = None,
) -> None:
    """Fetch an openly licensed thermal data set from its publishers. Run it again to resume."""
    from dronedet_core.data import download as sets

    source = sets.OPEN_SETS[name]
    out = out or (sets.sample_folder(name) if sample else Path(name))
    title = f"{name} sample" if sample else f"{name}, {source.megabytes} MB"
    bar = tqdm(desc=title, unit="file", leave=False, disable=None)
    credit = cache(lambda: log.info(source.notice(sample)))  # once, and not above a refusal

    def show(progress: sets.Progress) -> None:
        if progress.total and not bar.total:
            credit()
            bar.total = progress.total
            bar.n = bar.last_print_n = progress.done  # or resumed files would inflate the rate
        bar.set_postfix_str(progress.waiting, refresh=bool(progress.waiting))
        bar.update(progress.done - bar.n)

    try:
        with bar:
            sets.download(name, out, sample=sample, mirror=mirror, progress=show)
    except KeyboardInterrupt:
        log.info("Stopped. Run the same command again to carry on.")
        raise
    credit()
    log.info(f"{out} is complete. Look at it with: dronedet inspect {shlex.quote(str(out))}")
