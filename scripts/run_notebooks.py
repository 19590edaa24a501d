"""Run notebooks and store their outputs, as they are committed.

python scripts/run_notebooks.py notebooks/*.ipynb
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import typer
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"


def main(paths: list[Path]) -> None:
    for path in paths:
        notebook, start = nbformat.read(path, 4), time.monotonic()
        with TemporaryDirectory() as empty:  # or a downloaded sample's real frames would be stored
            NotebookClient(notebook, store_widget_state=False, record_timing=False).execute(
                cwd=path.parent, env=os.environ | {"DRONEDET_CACHE": empty}
            )
        for cell in notebook.cells:
            outputs = cell.get("outputs", [])
            outputs[:] = [each for each in outputs if each.get("name") != "stderr"]
            for output in outputs:  # without its kernel, a widget would show as an error
                output.get("data", {}).pop(WIDGET, None)
        nbformat.write(notebook, path)
        print(f"{path}: {time.monotonic() - start:.0f} s, {path.stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    typer.run(main)
