"""One visitor's activation maps. Each runs the model, so it is made once and kept."""

import threading
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from dronedet_core.analysis.activation_maps import Method, activation_map
from dronedet_core.analysis.comparison import Model, Run
from dronedet_core.inference.trace import CellMap
from dronedet_core.plots.painter import Look
from dronedet_explorer.main_thread import on_main_thread

MOST_BYTES = 16_000_000  # for each side


@dataclass(frozen=True)
class Wish:
    method: Method
    layer: str
    query: int | None  # None stands for all detections


@dataclass(frozen=True, eq=False)
class Activation:
    cells: CellMap
    threshold: float  # when it was made...
    detections: int  # ...and how many reached it


class Activations:
    """A run's maps go when the run does."""

    def __init__(self) -> None:
        self.wanted: list[tuple[Look, Wish]] = []  # by the view on show
        self._made: WeakKeyDictionary[Run, LRUCache] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def get(self, look: Look, wish: Wish) -> Activation | None:
        """None until `make` has been called."""
        with self._lock:
            made = self._of(look).get(wish)
        if made is None:
            self.wanted.append((look, wish))
        return made

    def make(self) -> None:
        while wanted := self.wanted:
            look, wish = wanted.pop(0)
            model, found = look.side.contender, look.side.found
            if isinstance(model, Model) and wish not in self._of(look):
                trace = replace(look.trace, detections=found)
                cells = on_main_thread(activation_map)(
                    model.detector, trace, wish.query, wish.method, wish.layer
                )
                with self._lock:
                    self._of(look)[wish] = Activation(cells, look.side.threshold, len(found))

    def forget_outdated(self, look: Look) -> None:
        """Those of all detections, if the threshold now admits others."""
        with self._lock:
            made = self._of(look)
            for wish in [wish for wish in made if is_outdated(look, wish, made[wish])]:
                del made[wish]

    def _of(self, look: Look) -> LRUCache:
        return self._made.setdefault(look.side.run, LRUCache(MOST_BYTES, _size))


def is_outdated(look: Look, wish: Wish, made: Activation) -> bool:
    return wish.query is None and made.detections != len(look.side.found)


def _size(made: Activation) -> int:
    return min(made.cells.values.nbytes, MOST_BYTES)
