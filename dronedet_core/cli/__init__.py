"""The `dronedet` command. Imports wait inside each command, so that help appears at once."""

import typer

from dronedet_core.cli.ablate import ablate
from dronedet_core.cli.console import plain_errors
from dronedet_core.cli.download import download
from dronedet_core.cli.evaluate import evaluate
from dronedet_core.cli.export import export
from dronedet_core.cli.inspect import inspect
from dronedet_core.cli.models import models
from dronedet_core.cli.predict import predict
from dronedet_core.cli.report import report
from dronedet_core.cli.simulate import simulate
from dronedet_core.cli.train import train

app = typer.Typer(
    help="DETR detectors for small drones in infrared images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train)
app.command()(predict)
app.command("eval")(evaluate)
app.command()(report)
app.command()(export)
app.command()(inspect)
app.command()(ablate)
app.command()(models)
app.command()(simulate)
app.command()(download)


def main() -> None:
    with plain_errors():
        app()
