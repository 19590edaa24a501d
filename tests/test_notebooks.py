"""Every notebook runs, every control works, and every folded answer passes its check."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from dronedet_core.widgets.exercises import RIGHT

TESTS = Path(__file__).parent
FOLDER = TESTS.parent / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def shown(notebook, kind):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data[kind] for output in outputs if kind in output.get("data", {})]


def put_in_answers(notebook):
    """An exercise is three cells: the reader's, the check, and the answer in <details>."""
    count = 0
    for place, cell in enumerate(notebook.cells):
        if answer := re.search(r"<details>.*?```python\n(.*?)```", cell.source, re.DOTALL):
            notebook.cells[place - 2].source, count = answer[1], count + 1
    return count


def run(notebook, cache, last=""):
    first = f"import sys; sys.path.append({str(TESTS)!r}); import notebook_driver as driver"
    notebook.cells.insert(0, new_code_cell(f"{first}; driver.watch()"))
    notebook.cells.append(new_code_cell(last))
    client = NotebookClient(notebook, store_widget_state=False)
    client.execute(cwd=FOLDER, env=os.environ | {"DRONEDET_CACHE": str(cache)})


@each_notebook
def test_it_runs_and_its_controls_and_answers_work(path, tmp_path):
    notebook, before = nbformat.read(path, 4), set(FOLDER.rglob("*"))
    answers = put_in_answers(notebook)
    run(notebook, tmp_path, "driver.work_every_control()")
    assert shown(notebook, "text/markdown").count(RIGHT) == answers
    assert answers or path.stem.endswith("tour")
    assert set(FOLDER.rglob("*")) == before


@pytest.mark.parametrize("name", ["07-cas-and-bbs", "09-memory"])
def test_with_the_real_sample_a_lesson_also_shows_vehicles(name, real_data, tmp_path):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    (cell,) = [each for each in notebook.cells if "vehicle_frames()" in each.source]
    sample = f"vehicles.stored_sample = lambda _: {str(real_data / 'hit-uav')!r}"
    pretence = new_code_cell(f"from dronedet_core.widgets import vehicles; {sample}")
    notebook.cells = [notebook.cells[1], pretence, cell]
    run(notebook, tmp_path, "driver.work_every_control()" * ("explore(" in cell.source))
    assert any("CC BY 4.0" in text for text in shown(notebook, "text/markdown"))
    assert shown(notebook, "image/png") or shown(notebook, "image/jpeg")


@each_notebook
def test_it_is_stored_to_be_read_without_a_kernel(path):
    notebook = nbformat.read(path, 4)
    assert path.stat().st_size < 1_000_000
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert shown(notebook, "image/png") or shown(notebook, "image/jpeg")
    assert not shown(notebook, "application/vnd.jupyter.widget-view+json")
    assert "Lesson(checkpoint=None, data=None)" in notebook.cells[1].source
    assert path.name in (FOLDER / "README.md").read_text(encoding="utf-8")


@each_notebook
def test_the_source_that_it_shows_is_the_package_as_it_stands(path):
    for text in shown(nbformat.read(path, 4), "text/markdown"):
        if listing := re.fullmatch(r"`(\S+\.py)`\n\n```python\n(.*)```", text, re.DOTALL):
            source = (TESTS.parent / listing[1]).read_text(encoding="utf-8")
            assert " ".join(listing[2].split()) in " ".join(source.split()), "run it again"
