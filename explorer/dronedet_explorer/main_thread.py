"""Models run on the main thread, one pass at a time, whichever visitor's thread asks.

Every thread that calls PyTorch gets workers of its own. With more workers than cores, they all
sleep between operations instead of waiting, and a small model takes 1.4 times as long.
"""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, NoReturn, ParamSpec, TypeVar

from dronedet_core.analysis.comparison import Contender, Model, open_contender
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.trace import Trace

P = ParamSpec("P")
T = TypeVar("T")

_waiting: queue.SimpleQueue[tuple[Callable, Future]] = queue.SimpleQueue()
_serving = threading.Event()


def work_forever() -> NoReturn:
    """Call from the main thread. Until then, each caller does its own work."""
    _serving.set()
    while True:
        with suppress(queue.Empty):
            _do(*_waiting.get(timeout=0.5))  # on Windows, Ctrl-C cannot end a wait


def _do(work: Callable, outcome: Future) -> None:
    try:
        outcome.set_result(work())
    except Exception as error:
        outcome.set_exception(error)


def on_main_thread(work: Callable[P, T]) -> Callable[P, T]:
    @wraps(work)
    def ask(*args: P.args, **kwargs: P.kwargs) -> T:
        if not _serving.is_set() or threading.current_thread() is threading.main_thread():
            return work(*args, **kwargs)
        outcome: Future[T] = Future()
        _waiting.put((partial(work, *args, **kwargs), outcome))
        return outcome.result()

    return ask


class _Detector(Detector):
    def predict(self, *args: Any, **kwargs: Any) -> Detections:
        return on_main_thread(super().predict)(*args, **kwargs)

    def trace(self, *args: Any, **kwargs: Any) -> Trace:
        return on_main_thread(super().trace)(*args, **kwargs)


class _Model(Model):
    run = on_main_thread(Model.run)  # so that its time leaves out the wait for other visitors


@on_main_thread
def open_for_page(path: Path, name: str, device: str | None) -> Contender:
    opened = open_contender(path, name, device)
    if not isinstance(opened, Model):
        return opened
    detector = opened.detector
    return _Model(name, _Detector(detector.model, detector.header, detector.name))
