"""The `dronedet-explorer` command. Imports wait inside it, so that help appears at once."""

import os
import signal
import socket
import sys
import time
import webbrowser
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from dronedet_core.cli.console import plain_errors
from dronedet_core.cli.options import Device
from dronedet_core.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def explore(
    checkpoints: Annotated[
        list[str] | None,
        Argument(help="Files, runs' folders or shipped weights. The first two open side by side."),
    ] = None,
    data: Annotated[
        str | None, Option(help="A COCO label file, a data set's folder, or 'sim', to browse.")
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free one from 7860.")
    ] = None,
    device: Device = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the address, even in a terminal.")
    ] = False,
) -> None:
    """Compare two detectors in your browser. The page is served to this computer alone."""
    if port is not None:
        _check_free(port)
    from dronedet_core.data.sources import open_dataset
    from dronedet_explorer.shelf import Shelf

    dataset = open_dataset(data) if data else None
    shelf = Shelf(checkpoints or [], device)

    # Uploads and pictures go in a folder that only this user can read, and that ends with the run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        TemporaryDirectory(prefix="dronedet-", ignore_cleanup_errors=True) as folder,
        suppress(KeyboardInterrupt),
    ):
        os.environ.update(GRADIO_TEMP_DIR=folder, GRADIO_ANALYTICS_ENABLED="False")
        from dronedet_explorer.page import build_page, serve

        address = serve(build_page(shelf, dataset), port)
        print(f"The explorer is at {address} (Ctrl+C stops it).", flush=True)
        if not no_browser and sys.stdout.isatty() and _has_desktop():
            webbrowser.open(address)
        while True:
            time.sleep(1)


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is in use or reserved; choose another --port.") from error


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def main() -> None:
    with plain_errors():
        app()


if __name__ == "__main__":
    main()
