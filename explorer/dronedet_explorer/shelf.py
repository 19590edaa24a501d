"""The checkpoints on offer: those given at start, then the shipped ones. All visitors share it."""

import threading
from collections.abc import Sequence
from pathlib import Path

from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import RUN_CHECKPOINT, find_checkpoint, shipped_weights
from dronedet_core.inference.detector import Detector

OPENING_PAIR = ("salience-detr-nano-sky", "gm-detr-nano-sky")


class Shelf:
    """The page knows checkpoints only by their names here, and never by a path."""

    def __init__(self, checkpoints: Sequence[str] = (), device: str | None = None) -> None:
        shipped = {path.resolve(): name for name, path in shipped_weights().items()}
        given = list(dict.fromkeys(find_checkpoint(name).resolve() for name in checkpoints))
        names = _distinct_names([path for path in given if path not in shipped], shipped) | shipped
        self._paths = {names[path]: path for path in [*given, *shipped]}
        self._device = device
        self._loaded: dict[str, Detector] = {}
        self._lock = threading.Lock()
        if not self._paths:
            raise InputError("No shipped weights are installed; name a checkpoint to explore.")

        first = [names[path] for path in given]
        for name in first:
            self.detector(name)  # a bad file is reported in the terminal, where it was named
        usual = OPENING_PAIR[::-1] if given else OPENING_PAIR
        order = dict.fromkeys([*first, *(n for n in usual if n in self._paths), *self._paths])
        self.opening: list[str] = [*order, *order][:2]

    @property
    def names(self) -> list[str]:
        return list(self._paths)

    def detector(self, name: str) -> Detector:
        if name not in self._paths:
            raise InputError("Choose a model from the list.")
        with self._lock:
            if name not in self._loaded:
                self._loaded[name] = Detector.load(self._paths[name], self._device)
            return self._loaded[name]


def _distinct_names(paths: Sequence[Path], taken: dict[Path, str]) -> dict[Path, str]:
    """The shortest end of each path that no other checkpoint shares."""

    def ending(path: Path, depth: int) -> str:
        short = path.parent if path.name == RUN_CHECKPOINT else path.with_suffix("")
        return Path(*short.parts[-depth:]).as_posix()

    def name(path: Path) -> str:
        for depth in range(1, len(path.parts)):
            others = {ending(other, depth) for other in paths if other != path}
            if ending(path, depth) not in {*others, *taken.values()}:
                return ending(path, depth)
        return str(path)

    return {path: name(path) for path in paths}
