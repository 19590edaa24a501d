"""What a run leaves behind: model.safetensors, curves.csv and curves.png."""

import csv
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dronedet_core.errors import InputError
from dronedet_core.files import replacing
from dronedet_core.inference.checkpoint import RUN_CHECKPOINT
from dronedet_core.inference.detector import Detector
from dronedet_core.plots.curves import Row, plot_curves

log = logging.getLogger(__name__)


@contextmanager
def warn_if_unwritable() -> Iterator[None]:
    """On Windows, a file that is open in Excel cannot be replaced. That must not end a run."""
    try:
        yield
    except OSError as error:
        log.warning(f"{error.filename} could not be updated: {error.strerror}.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Claim `path`. Creating curves.csv is atomic, so two runs can never share a folder."""
        self.path = path
        self.check_free(path)
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / "curves.csv").touch(exist_ok=False)
        except OSError as error:
            self.check_free(path)
            raise InputError(f"{path} cannot be written: {error.strerror}.") from error

    @staticmethod
    def check_free(path: Path) -> None:
        for name in (RUN_CHECKPOINT, "curves.csv", "curves.png"):
            if (path / name).exists():
                raise InputError(f"{path} already holds a run's {name}; choose another folder.")

    def save(self, detector: Detector, rows: list[Row]) -> None:
        detector.save(self.path / RUN_CHECKPOINT)
        with warn_if_unwritable():
            self._save_curves(detector, rows)

    def _save_curves(self, detector: Detector, rows: list[Row]) -> None:
        with replacing(self.path / "curves.csv") as scratch, scratch.open("w", newline="") as file:
            writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
            writer.writeheader()
            writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in rows)
        title = f"{detector.header.preset} on {detector.header.training['data']}"
        with replacing(self.path / "curves.png") as scratch:
            plot_curves(rows, title).savefig(scratch, dpi=110)

    def release_if_unused(self) -> None:
        """A run that failed before its first save must not block the next try."""
        if not (self.path / RUN_CHECKPOINT).exists():
            (self.path / "curves.csv").unlink(missing_ok=True)
