"""What all visitors share: the checkpoints and data given at start, and those that come with us."""

import itertools
import threading
from collections.abc import Container, Sequence
from pathlib import Path

from dronedet_core.analysis.comparison import Contender, SavedResults
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.download import OPEN_SETS, stored_sample
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import RUN_CHECKPOINT, find_checkpoint, shipped_weights
from dronedet_core.inference.result_rows import holds_results
from dronedet_explorer.main_thread import open_for_page
from dronedet_explorer.sources import Source, simulated_clip, simulated_scenes

OPENING_PAIR = ("salience-detr-nano-sky", "gm-detr-nano-sky")
_BEST = "best.safetensors"  # of a run, beside its last checkpoint


class Shelf:
    """The page knows things only by their names here, and never by a path."""

    def __init__(
        self,
        checkpoints: Sequence[str] = (),
        datasets: Sequence[Dataset] = (),
        device: str | None = None,
    ) -> None:
        shipped = {path.resolve(): name for name, path in shipped_weights().items()}
        given = list(dict.fromkeys(_file(name).resolve() for name in checkpoints))
        best = [path.with_name(_BEST) for path in given if path.name == RUN_CHECKPOINT]
        own = list(dict.fromkeys([*given, *filter(Path.is_file, best)]))
        names = _distinct_names([path for path in own if path not in shipped], shipped) | shipped
        self._paths = {names[path]: path for path in [*own, *shipped]}
        self.device = device
        self._loaded: dict[str, Contender] = {}
        self._lock = threading.Lock()
        if not self._paths:
            raise InputError("No shipped weights are installed; name a checkpoint to explore.")

        first = [names[path] for path in given]
        for name in first:  # a bad file is reported in the terminal, where it was named
            self._loaded |= renumbered(name, self.contender(name))
        self.names = [*dict.fromkeys([*self._loaded, *self._paths])]
        usual = OPENING_PAIR[::-1] if given else OPENING_PAIR
        order = dict.fromkeys([*first, *(n for n in usual if n in self._paths), *self._paths])
        self.opening: list[str] = [*order, *order][:2]

        self._sources: dict[str, Source] = {}
        for source in [*map(Source.of, datasets), simulated_scenes(), simulated_clip()]:
            self._sources[unused_name(source.name, self._sources)] = source
        self._samples = {sample_name(name): name for name in OPEN_SETS}

    @property
    def source_names(self) -> list[str]:
        stored = [name for name, key in self._samples.items() if stored_sample(key)]
        return list(dict.fromkeys([*self._sources, *stored]))

    def contender(self, name: str) -> Contender:
        if name not in self._paths and name not in self._loaded:
            raise InputError("Choose a model from the list.")
        with self._lock:
            if name not in self._loaded:
                self._loaded[name] = open_for_page(self._paths[name], name, self.device)
            return self._loaded[name]

    def source(self, name: str) -> Source:
        with self._lock:
            if name not in self._sources:
                folder = stored_sample(self._samples[name]) if name in self._samples else None
                if folder is None:
                    raise InputError("Choose a source from the list.")
                self._sources[name] = Source.of(open_dataset(folder), name)
            return self._sources[name]


def renumbered(name: str, contender: Contender) -> dict[str, Contender]:
    """More entries for a menu: Ultralytics counts classes from 0 or from 1, by version."""
    if not (isinstance(contender, SavedResults) and contender.numbers_its_classes):
        return {}
    names = {first: f"{name}, classes from {first}" for first in (0, 1)}
    return {own: contender.counting_from(first, own) for first, own in names.items()}


def sample_name(key: str) -> str:
    return f"Real sample: {key}"


def unused_name(name: str, taken: Container[str]) -> str:
    options = (name if n == 1 else f"{name} ({n})" for n in itertools.count(1))
    return next(option for option in options if option not in taken)


def _file(checkpoint: str) -> Path:
    path = Path(checkpoint)
    if holds_results(path):
        return path
    stopped_early = (path / _BEST).is_file() and not (path / RUN_CHECKPOINT).exists()
    return path / _BEST if stopped_early else find_checkpoint(checkpoint)


def _distinct_names(paths: Sequence[Path], taken: dict[Path, str]) -> dict[Path, str]:
    """The shortest end of each path that no other checkpoint shares."""

    def ending(path: Path, depth: int) -> str:
        short = path.with_suffix("") if path.suffix == ".safetensors" else path
        short = path.parent if path.name == RUN_CHECKPOINT else short
        depth += path.name == _BEST
        return Path(*short.parts[-depth:]).as_posix()

    def name(path: Path) -> str:
        for depth in range(1, len(path.parts)):
            others = {ending(other, depth) for other in paths if other != path}
            if ending(path, depth) not in {*others, *taken.values()}:
                return ending(path, depth)
        return f"{ending(path, 1)} ({paths.index(path) + 1})"

    return {path: name(path) for path in paths}
