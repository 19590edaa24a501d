"""Ask a server for files, patiently: wait when it says so, and try again when it fails."""

import logging
import math
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from dronedet_core.data.download.checks import flaw
from dronedet_core.errors import InputError

log = logging.getLogger(__name__)

FIRST_WAIT = 0.5  # seconds; each further failure of a file doubles it
LONGEST_WAIT = 300
TRIES = 5
TRIES_WHEN_LIMITED = 10  # four minutes in all, if the server names no time
LARGEST_FILE = 64_000_000  # bytes; the real ones are under 3 MB
_AGAIN = "run the download again to carry on"


class _Failure(Exception):
    """One try failed, for a reason that may pass."""

    def __init__(self, what: str, tries: int = TRIES, wait: float = 0) -> None:
        super().__init__(what)
        self.tries, self.wait = tries, wait


class Server:
    """One repository at one commit. Threads share it, so that a 429 holds them all back."""

    def __init__(self, url: str) -> None:
        try:
            timeout = httpx.Timeout(30, connect=5)
            self._client = httpx.Client(base_url=url, timeout=timeout, follow_redirects=True)
        except (httpx.InvalidURL, ValueError) as error:
            raise InputError(f"The mirror's or proxy's address is unusable: {error}.") from error
        self._host = self._client.base_url.host  # a whole URL may hold a password
        if self._client.base_url.scheme not in ("http", "https") or not self._host:
            raise InputError("The mirror's address must start with http:// or https:// and a host.")
        self._answered = False
        self._quiet_until = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()

    @property
    def pause(self) -> float:
        """Seconds until the next request may go out."""
        return max(0, self._quiet_until - time.monotonic())

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def get(self, path: str) -> bytes:
        failures = 0
        while not self._closed.wait(self.pause):
            if self.pause:  # another thread was told to wait longer
                continue
            try:
                return self._try(path)
            except _Failure as failure:
                failures += 1
                if failures >= failure.tries:
                    raise InputError(f"{self._host} {failure} for {path}; {_AGAIN}.") from None
                self._hold(max(failure.wait, FIRST_WAIT * 2 ** (failures - 1)), failure)
        raise InputError("The download was stopped.")

    def _hold(self, seconds: float, failure: _Failure) -> None:
        if seconds > LONGEST_WAIT:
            minutes = math.ceil(seconds / 60)
            raise InputError(f"{self._host} asks for a pause of {minutes} minutes; then {_AGAIN}.")
        with self._lock:
            if seconds > self.pause + 2:
                log.info(f"{self._host} {failure}; waiting {seconds:.0f} s.")
            self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)

    def _try(self, path: str) -> bytes:
        content = bytearray()
        try:
            with self._client.stream("GET", path) as response:
                self._answered = True
                self._check_status(response, path)
                for chunk in response.iter_bytes():  # httpx checks the length
                    content += chunk
                    if len(content) > LARGEST_FILE:
                        raise InputError(f"{self._host} sent far too large a file for {path}.")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if self._answered:
                raise _Failure("could no longer be reached") from error
            raise InputError(
                f"{self._host} cannot be reached ({error}); check the network and any proxy."
            ) from error
        except httpx.RequestError as error:
            raise _Failure("gave no whole answer") from error
        if wrong := flaw(path, bytes(content)):
            raise _Failure(f"sent {wrong}", tries=2)
        return bytes(content)

    def _check_status(self, response: httpx.Response, path: str) -> None:
        status = response.status_code
        said = f"answered {status} ({httpx.codes.get_reason_phrase(status) or 'unknown'})"
        if status == 429 or (status == 403 and "Retry-After" in response.headers):
            raise _Failure(said, TRIES_WHEN_LIMITED, _retry_after(response))
        if status >= 500 or status == 408:
            raise _Failure(said, TRIES, _retry_after(response))
        if status != 200:
            raise InputError(f"{self._host} {said} for {path}.")


def _retry_after(response: httpx.Response) -> float:
    """The header gives seconds or a date."""
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        return float(int(value))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
