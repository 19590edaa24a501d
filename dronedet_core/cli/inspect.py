"""`dronedet inspect`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import AsJson, Data
from dronedet_core.errors import InputError
from dronedet_core.files import replacing

_PICTURES = ("figures.png", "samples.png")
_MAKER = "dronedet inspect"


def inspect(
    data: Data,
    as_json: AsJson = False,
    out: Annotated[
        Path | None,
        Option(help="A folder for the pictures. Default: a new temporary one; none with --json."),
    ] = None,
) -> None:
    """Report what a data set holds and what was dropped, and draw its boxes and samples."""
    from dronedet_core.analysis.inventory import describe, take_inventory
    from dronedet_core.data.sources import open_splits

    if out:
        _check_folder(out, Path(data))
    splits = open_splits(data)
    inventory = take_inventory(splits)
    print(json.dumps(inventory.as_json()) if as_json else describe(inventory), flush=True)
    if as_json and not out:
        return
    from dronedet_core.plots.data_figures import plot_data
    from dronedet_core.plots.sample_sheet import plot_samples

    out = out or Path(tempfile.mkdtemp(prefix="dronedet-inspect-"))
    title = Path(data).absolute().name
    figures = plot_data(inventory, title), plot_samples(list(splits.values()), title)
    for name, figure in zip(_PICTURES, figures, strict=True):
        if figure is None:
            (out / name).unlink(missing_ok=True)  # an earlier sheet would pass for this set's
            log.warning("No image can be read, so there is no sheet of samples.")
            continue
        with replacing(out / name) as scratch:
            figure.savefig(scratch, metadata={"Software": _MAKER})
        log.info(f"Wrote {out / name}")


def _check_folder(out: Path, data: Path) -> None:
    """Pictures replace only earlier ones of this command, and never join the data's images."""
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{out} is inside the data set; choose a folder outside {data}.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")
    for path in (out / name for name in _PICTURES):
        if path.exists() and f"Software\0{_MAKER}".encode() not in path.read_bytes():
            raise InputError(f"{path} was not made by dronedet inspect; choose another folder.")
