"""Read a JSON file into checked, typed values."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from dronedet_core.errors import InputError, first_problem

T = TypeVar("T")


def read_json(path: Path, shape: type[T], description: str) -> T:
    try:
        return TypeAdapter(shape).validate_python(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise InputError(f"{path} is not {description} ({first_problem(error)}).") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
