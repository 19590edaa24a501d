"""The error that users can act on. Commands and pages show its message without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError


class InputError(ValueError):
    """A file, name or setting cannot be used. The message is one sentence that says why."""


def first_problem(error: ValidationError) -> str:
    """Word a validation error as "where: what", leaving out its later problems."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    what = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {what}" if where else what


@contextmanager
def known_as(path: Path | str, name: str) -> Iterator[None]:
    """Errors call `path` by `name`: a visitor knows their file, and not where the server put it."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from error
