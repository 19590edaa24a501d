"""What a user asks of a run, and whether a request to resume asks for the same run."""

import hashlib
import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from dronedet_core.data.dataset import Dataset
from dronedet_core.data.reading import Polarity
from dronedet_core.data.sources import SIMULATOR
from dronedet_core.errors import InputError, first_problem
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_core.settings import Settings
from dronedet_core.training.imagenet import IMAGENET

# These say where the same data lies now, and how much memory a step may take.
MAY_CHANGE = {"val", "accumulate"}


class Options(Settings):
    """Named as on the command line. `model_fields_set` holds those that the user gave."""

    model: str | None = None
    val: str | None = None
    validation_frames: int = Field(default=100, ge=1)  # for the curve and the threshold
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    seed: int = Field(default=0, ge=0)
    init: str | None = None
    changes: dict[str, Any] = Field(default_factory=dict)
    polarity: Polarity = "white-hot"
    window: tuple[float, float] | None = None
    accumulate: int = Field(default=1, ge=1)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """None means "not given"."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"Bad option ({first_problem(error)}).") from error

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def differences(self, earlier: "Options", settled: Settings) -> list[str]:
        """The given options that are not the run's. `settled` holds all that --set can change."""
        found = [
            f"{_worded(name, getattr(earlier, name))}, not {_worded(name, value)}"
            for name, value in self.given().items()
            if name not in {"changes", *MAY_CHANGE} and value != getattr(earlier, name)
        ]
        for key, value in self.changes.items():
            repeated = (key, value) in earlier.changes.items()
            if not repeated and settled.changed({key: value}) != settled:
                found.append(f"another {key} than {value}")
        return found


def _worded(name: str, value: object) -> str:
    return f"no --{name}" if value is None else f"--{name} {value}"


def located(source: str | os.PathLike[str]) -> str:
    """Data or weights, named so that they can be found from any working folder."""
    named = source in (SIMULATOR, IMAGENET) or (
        source in shipped_weights() and not Path(source).exists()
    )
    return str(source) if named else str(Path(source).resolve())


def fingerprint(dataset: Dataset | None) -> str | None:
    """Equal for the same classes, frames and labels, wherever the files have moved."""
    if dataset is None:
        return None
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for frame in dataset.frames:
        digest.update(os.fsencode(frame.name.rpartition("/")[2]))
        for array in (frame.objects.boxes, frame.objects.labels, frame.crowds.boxes, frame.ignored):
            digest.update(array.tobytes())
    return digest.hexdigest()
