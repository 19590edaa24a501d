"""What both commands say in a terminal."""

import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.contrib.logging import logging_redirect_tqdm

from dronedet_core.errors import InputError

log = logging.getLogger("dronedet_core")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show messages on standard error, and end on an error that users can mend in one sentence."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every code page has "²"
    gc.set_threshold(100_000)  # a large set is millions of objects, and none is garbage
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    try:
        with logging_redirect_tqdm([log]):
            yield
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'a file'}: {error.strerror or error}.")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):
            raise
        sys.exit("Error: out of memory; use smaller images, or train with a higher --accumulate.")
