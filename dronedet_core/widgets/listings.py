"""Text that a lesson takes from the package as it runs, so that it cannot go stale."""

import inspect
import textwrap
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from IPython.display import Markdown, display
from torch import Tensor

from dronedet_core.analysis.study_results import markdown
from dronedet_core.data.images import ImageSource
from dronedet_core.inference.cuda_graphs import map_tensors
from dronedet_core.inference.detector import Detector

MOST_SHAPES = 5  # of one module's inputs, or of its outputs


def say(text: object) -> None:
    """As Markdown."""
    display(Markdown(str(text)))


def show_source(*things: Any) -> None:
    """The package's own classes, methods or functions, under the names of their files."""
    for thing in things:
        file = f"{thing.__module__.replace('.', '/')}.py"
        say(f"`{file}`\n\n```python\n{textwrap.dedent(inspect.getsource(thing))}```")


def show_shapes(detector: Detector, image: ImageSource, names: Sequence[str]) -> None:
    """What goes into and comes out of the modules with these dotted `names`, on one image."""
    lines: dict[str, list[str]] = {}

    def note(name: str, module: object, inputs: tuple, output: object) -> None:
        line = [f"`{name}`", type(module).__name__, _shapes(list(inputs)), _shapes(output)]
        lines.setdefault(name, line)

    with ExitStack() as hooks:
        for name in names:
            module = detector.model.get_submodule(name)
            hooks.enter_context(module.register_forward_hook(partial(note, name)))
        detector.trace(image)
    say(markdown([["Module", "Class", "In", "Out"], *(lines[n] for n in names if n in lines)]))


def _shapes(value: object) -> str:
    shapes: list[str] = []

    def note(tensor: Tensor) -> Tensor:
        shapes.append("×".join(map(str, tensor.shape)))
        return tensor

    map_tensors(note, value)
    return ", ".join(shapes[:MOST_SHAPES] + ["…"] * (len(shapes) > MOST_SHAPES))
