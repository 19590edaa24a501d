"""Time jobs in turn, so that a change in the machine's speed meets them all, and print tables."""

import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

Job = Callable[[], float]  # does its work once, and returns the seconds
Name = TypeVar("Name", bound=Hashable)

TURN_SECONDS = 0.2  # a quick job repeats for this long
PAUSE_SECONDS = 0.05  # the last job's threads spin for a moment before they sleep


def timed(work: Callable[..., object], *arguments: Any, **options: Any) -> Job:
    def job() -> float:
        start = time.perf_counter()
        work(*arguments, **options)
        return time.perf_counter() - start

    return job


def in_turn(jobs: Mapping[Name, Job], rounds: int, warm_up: bool = True) -> dict[Name, float]:
    """Each job's median milliseconds."""
    for job in jobs.values() if warm_up else ():
        job()
    seconds: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(PAUSE_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            while time.perf_counter() < end:
                seconds[name].append(job())
    return {name: 1000 * statistics.median(times) for name, times in seconds.items()}


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    texts = (f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"
