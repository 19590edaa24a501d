"""Record a model's kernels once, and replay them as one CUDA graph.

These models are thousands of small operations, and a GPU finishes each sooner than Python can ask
for the next.
"""

import gc
import threading
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from dronedet_core.models.detr import DETR
from dronedet_core.models.outputs import Outputs
from dronedet_core.models.pyramid import Grid

T = TypeVar("T")

PLAIN_PASSES = 3  # at one size before it is recorded, which costs several passes
_recording = threading.Lock()  # a process can record one graph at a time


def record(
    work: Callable[[], T], stream: torch.cuda.Stream, pool: Any = None
) -> tuple[torch.cuda.CUDAGraph, T]:
    """Each replay does `work` again, on the same memory, and overwrites the same result."""
    gc.collect()  # freeing an old graph in mid-recording would spoil the new one
    graph = torch.cuda.CUDAGraph()
    with _recording, torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        return graph, work()


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """A copy of a model's outputs, with `change` applied to each tensor in them."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, list):
        return [map_tensors(change, part) for part in value]
    if isinstance(value, tuple):
        return type(value)(*(map_tensors(change, part) for part in value))
    if is_dataclass(value) and not isinstance(value, Grid | type):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **{name: map_tensors(change, part) for name, part in parts.items()})
    return value


class Replayer:
    """Runs a model for inference. On a GPU, a size that keeps coming is recorded.

    Its outputs hold only until the next call, and a replay fires no hooks.
    """

    def __init__(self, model: DETR) -> None:
        self.model = model
        self._last: object = None
        self._repeats = 0
        self._recorded: tuple[Tensor, torch.cuda.CUDAGraph, Any] | None = None

    def __call__(self, images: Tensor) -> Outputs:
        model = self.model
        # A graph holds addresses, so a model that has moved needs a new one.
        kind = (images.shape, next(model.parameters()).data_ptr())
        self._repeats, self._last = (self._repeats + 1) * (kind == self._last), kind
        if not images.is_cuda or self._repeats < PLAIN_PASSES:
            self._recorded = None
            return model(images)
        with torch.cuda.device(images.device):
            whole = not model.queries.waits_for_values
            if self._recorded is None:
                slot, part = images.clone(), model if whole else model.encode
                part(slot)  # libraries set themselves up once for each thread, which no graph can
                self._recorded = (slot, *record(lambda: part(slot), torch.cuda.Stream()))
            slot, graph, result = self._recorded
            slot.copy_(images)
            graph.replay()
            return result if whole else model.decode(result)
