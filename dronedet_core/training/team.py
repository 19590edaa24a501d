"""The processes that train one model, each on its share of every batch. Usually there is one."""

import atexit
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.errors import InputError
from dronedet_core.inference.devices import pick_device

PATIENCE = timedelta(hours=2)  # the others wait while the leader validates


@dataclass(frozen=True)
class Team:
    """Every process must make the same calls in the same order. Alone, they cost nothing."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: str | None) -> Self:
        """The team that torchrun or `accelerate launch` started, or else this process alone."""
        target = pick_device(device)
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(target)
        if str(target) not in ("cpu", "cuda"):
            raise InputError(f"Several processes cannot share {device}; give cpu or cuda.")
        from accelerate import PartialState

        state = PartialState(cpu=target.type == "cpu", timeout=PATIENCE)
        atexit.register(state.destroy_process_group)
        return cls(state.device, state.process_index, state.num_processes)

    @property
    def leads(self) -> bool:
        """The leader alone validates, writes and keeps the time."""
        return self.rank == 0

    def share(self, count: int) -> range:
        """Which of a batch's `count` images are this process's. The leader always has some."""
        return range(-(-count * self.rank // self.size), -(-count * (self.rank + 1) // self.size))

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails in one process it fails in all, so that none is left waiting."""
        try:
            yield
        except Exception:
            self.poll(True)
            raise
        if failed := [rank for rank, (flag,) in enumerate(self.poll(False)) if flag]:
            raise InputError(f"Process {failed[0]} stopped the run; its message says why.")

    def poll(self, *numbers: float) -> list[list[float]]:
        """The `numbers` of each process."""
        if self.size == 1:
            return [list(numbers)]
        from accelerate.utils import gather

        return gather(torch.tensor([numbers], dtype=torch.float64, device=self.device)).tolist()

    def gather(self, rows: Tensor) -> Tensor:
        """Everyone's `rows` (n, m), in order. Narrower ones are padded with zeros."""
        if self.size == 1:
            return rows
        from accelerate.utils import gather

        counts, widths = torch.tensor(self.poll(*rows.shape)).long().T.tolist()
        rows = F.pad(rows, (0, max(widths) - rows.shape[1], 0, max(counts) - len(rows)))
        parts = gather(rows[None]) if rows.numel() else rows.expand(self.size, -1, -1)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

    def add_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """A parameter that no process used keeps no gradient, so the optimiser leaves it alone."""
        if self.size == 1:
            return
        from accelerate.utils import reduce

        users = torch.tensor(self.poll(*(p.grad is not None for p in parameters))).sum(0)
        used = [parameter for parameter, count in zip(parameters, users, strict=True) if count]
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in used]
        sums = reduce(torch.cat([gradient.flatten() for gradient in own]), "sum")
        totals = sums.split([gradient.numel() for gradient in own])
        for parameter, gradient, total in zip(used, own, totals, strict=True):
            parameter.grad = gradient.copy_(total.view(gradient.shape))

    def copy_leader(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            from accelerate.utils import broadcast

            for tensor in tensors:
                tensor.copy_(broadcast(tensor.contiguous()))


ALONE = Team(torch.device("cpu"))
