"""Turn Ctrl-C, and a scheduler's SIGTERM, into a request that the loop meets between two steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

SIGNALS = (signal.SIGINT, signal.SIGTERM)
ECHO_SECONDS = 1  # launchers may pass one Ctrl-C on twice


@dataclass
class StopRequest:
    number: int = 0  # of the signal, once there has been one
    since: float = 0.0

    def receive(self, number: int, _frame: object) -> None:
        if not self.number:
            self.number, self.since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.since > ECHO_SECONDS:
            raise KeyboardInterrupt  # the user insists


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    numbers = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request.receive) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def leave_stopping_to_the_loop(_worker: int) -> None:
    """A terminal signals the loader's workers too, and their death would cost the last save."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def ending_for(number: int) -> BaseException:
    """What the signal would have done at once."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
