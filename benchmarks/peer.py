"""Call YOLO26n. Ultralytics is AGPL, so it has its own environment and is never imported here."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PEER = Path(__file__).resolve().parent.parent / ".venv/peer"  # `make peer` creates it


def peer_python(environment: Path) -> Path:
    python = environment.absolute() / "bin/python"
    if not python.exists():
        sys.exit(f"{environment} is no Python environment; run `make peer`, or give --peer.")
    return python


@contextmanager
def yolo(environment: Path, folder: Path) -> Iterator[Callable[..., Any]]:
    """Yield a way to call the functions of peer_yolo.py by name. Its files go in `folder`."""
    with subprocess.Popen(
        yolo_command(environment),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        text=True,
    ) as process:

        def call(function: str, **arguments: Any) -> Any:
            assert process.stdin and process.stdout
            print(json.dumps([function, arguments], default=os.fspath), file=process.stdin)
            process.stdin.flush()
            return json.loads(process.stdout.readline() or sys.exit("YOLO stopped; see above."))

        yield call


def yolo_command(environment: Path) -> list[str]:
    import torch

    script = Path(__file__).resolve().with_name("peer_yolo.py")
    return [str(peer_python(environment)), str(script), str(torch.get_num_threads())]
