"""What a run leaves behind. Each file is replaced whole, and one alone says where to go on."""

import csv
import errno
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from dronedet_core.errors import InputError
from dronedet_core.files import remove_scratch, replacing
from dronedet_core.inference.checkpoint import RUN_CHECKPOINT, Header, Weights, read_checkpoint
from dronedet_core.inference.detector import Detector
from dronedet_core.plots.curves import Row, plot_curves
from dronedet_core.training.history import History
from dronedet_core.training.options import Options
from dronedet_core.training.recipes import Recipe

log = logging.getLogger(__name__)

BEST, RESUME, LOCK = "best.safetensors", "resume.safetensors", ".training.lock"
_FILES = (RUN_CHECKPOINT, BEST, "curves.csv", "curves.png", RESUME)
_RECORD_KEY = "dronedet-run"


class Record(BaseModel):
    """All of a run but its tensors: the JSON in the resume file."""

    format_version: Literal[1] = 1
    options: Options
    fingerprints: dict[str, str | None]
    header: Header
    recipe: Recipe
    pretrained_backbone: bool
    history: History = Field(default_factory=History)
    finished: bool = False


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Be the only writer. The system frees the lock of a run that dies."""
        with ExitStack() as undo:
            try:
                for folder in reversed([self.path, *self.path.parents]):
                    if not folder.is_dir():
                        folder.mkdir(exist_ok=True)
                        undo.callback(_remove_if_empty, folder)
                undo.enter_context(FileLock(self.path / LOCK, blocking=False))
            except Timeout as error:
                raise InputError(f"{self.path} is in use by a run that is still going.") from error
            except OSError as error:
                why = "it is a file" if error.errno == errno.EEXIST else error.strerror
                raise InputError(f"{self.path} cannot be written: {why}.") from error
            undo.callback(_remove_lock, self.path / LOCK)
            self._check_free(resume)
            for name in _FILES:
                remove_scratch(self.path / name)
            yield

    def _check_free(self, resume: bool) -> None:
        held = [name for name in _FILES if (self.path / name).exists()]
        if held and RESUME not in held:
            lack = f", but no {RESUME} to go on from" if resume else ""
            raise InputError(
                f"{self.path} already holds a run's {held[0]}{lack}; choose another folder."
            )
        if resume and not held:
            log.info(f"{self.path} holds no run yet, so this one starts from the beginning.")
        if held and not resume:
            raise InputError(
                f"{self.path} already holds a run; add --resume, or choose another folder."
            )

    def load(self) -> tuple[Record, Weights] | None:
        path = self.path / RESUME
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                text = (file.metadata() or {}).get(_RECORD_KEY, "")
                return Record.model_validate_json(text), file.get_tensors()
        except (SafetensorError, OSError, ValidationError) as error:
            raise self.damaged() from error

    def damaged(self) -> InputError:
        return InputError(
            f"{self.path / RESUME} is damaged, or from another version; "
            f"start a new run from its model with --init {self.path}."
        )

    def save_state(self, record: Record, state: Weights) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
        with self._writing(), replacing(self.path / RESUME) as scratch:
            scratch.write_bytes(save(tensors, {_RECORD_KEY: record.model_dump_json()}))

    def save_model(self, detector: Detector, name: str = RUN_CHECKPOINT) -> None:
        with self._writing():
            detector.save(self.path / name)

    def save_curves(self, rows: list[Row], title: str) -> None:
        with warn_if_held_open(), self._writing():
            with replacing(self.path / "curves.csv") as path, path.open("w", newline="") as file:
                writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
                writer.writeheader()
                writer.writerows({name: f"{row[name]:.7g}" for name in row} for row in rows)
            with replacing(self.path / "curves.png") as path:
                plot_curves(rows, title).savefig(path, dpi=110)

    def best_ap(self) -> float:
        """Read from the file, which may be newer than the state that a run resumed from."""
        if not (self.path / BEST).exists():
            return -1.0
        ap = read_checkpoint(self.path / BEST)[0].training.get("AP")
        return ap if isinstance(ap, float) else -1.0

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise InputError(
                f"The disk of {self.path} is full; what was saved before is whole, "
                "so make room and add --resume."
            ) from error


@contextmanager
def warn_if_held_open() -> Iterator[None]:
    """On Windows, a file that is open in Excel cannot be replaced. That must not end a run."""
    try:
        yield
    except PermissionError as error:
        log.warning(f"{error.filename} could not be updated: {error.strerror}.")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove_lock(path: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is held, and removes it on release
        path.unlink()
