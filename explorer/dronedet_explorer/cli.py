"""The `dronedet-explorer` command. Imports wait inside it, so that help appears at once."""

import errno
import ipaddress
import os
import signal
import socket
import sys
import tempfile
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer
from typer import Argument, Option

from dronedet_core.cli.console import plain_errors
from dronedet_core.cli.options import Device
from dronedet_core.errors import InputError

LOOPBACK = "127.0.0.1"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def explore(
    checkpoints: Annotated[
        list[str] | None,
        Argument(help="Files, runs' folders, shipped weights or results. Two open side by side."),
    ] = None,
    data: Annotated[
        list[str] | None, Option(help="A data set, images or a video to browse. May be repeated.")
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free one from 7860.")
    ] = None,
    host: Annotated[
        str, Option(help="The address to listen on. Others need a password.")
    ] = LOOPBACK,
    password: Annotated[
        str | None, Option(envvar="DRONEDET_PASSWORD", help="Visitors must give it.")
    ] = None,
    device: Device = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the address, even in a terminal.")
    ] = False,
) -> None:
    """Compare two detectors in your browser. By default, only this computer can see the page."""
    if not password and not _is_loopback(host):
        raise InputError(f"--host {host} opens the page to other computers, so give a --password.")
    _check_free(host, port)
    from dronedet_core.data.unlabelled import open_labelled_or_not
    from dronedet_explorer.shelf import Shelf

    shelf = Shelf(checkpoints or [], [open_labelled_or_not(each) for each in data or []], device)

    # Uploads and pictures go in a folder that only this user can read, and that ends with the run.
    for ending in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        if signal.getsignal(getattr(signal, ending)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, ending), signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="dronedet-", ignore_cleanup_errors=True) as folder,
        suppress(KeyboardInterrupt),
    ):
        tempfile.tempdir = folder
        os.environ.update(GRADIO_TEMP_DIR=f"{folder}/served", GRADIO_ANALYTICS_ENABLED="False")
        from dronedet_explorer.main_thread import work_forever
        from dronedet_explorer.page import build_page, serve

        address = serve(build_page(shelf), host, port, password)
        print(f"The explorer is at {address} (Ctrl+C stops it).", flush=True)
        if not no_browser and sys.stdout.isatty() and _has_desktop():
            webbrowser.open(address)
        work_forever()
    # A thread may be inside PyTorch, which aborts if Python shuts down around it.
    os._exit(0)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _check_free(host: str, port: int | None) -> None:
    try:
        socket.create_server((host, port or 0)).close()
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            raise InputError(
                f"Port {port} is in use or reserved; choose another --port."
            ) from error
        raise InputError(f"{host} is not an IPv4 address of this computer.") from error


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def main() -> None:
    with plain_errors():
        app()


if __name__ == "__main__":
    main()
