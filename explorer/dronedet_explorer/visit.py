"""One visitor's files, choices and results. Nothing here knows of Gradio."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dronedet_core.analysis.comparison import Comparison, Contender, Run, Side, Subject
from dronedet_core.analysis.matching import Rule
from dronedet_core.data.reading import Polarity, Reading
from dronedet_core.errors import InputError
from dronedet_core.plots.lens import Colours, Layout, Lens, Point
from dronedet_explorer.shelf import Shelf
from dronedet_explorer.sources import Source


@dataclass(frozen=True)
class Choices:
    """What the controls above the tabs say. A box that has been emptied gives None."""

    source: str
    number: int | None  # of the image, from 1
    model_a: str
    threshold_a: float | None
    model_b: str
    threshold_b: float | None
    polarity: Polarity = "white-hot"
    rule: Rule = "centre"
    colours: Colours = "grey"
    zoom: int = 1
    tab: str = "Compare"

    @property
    def basis(self) -> tuple[str, ...]:
        """What decides the detections over a source."""
        return self.source, self.model_a, self.model_b, self.polarity


def opening_choices(shelf: Shelf) -> Choices:
    source, (a, b) = shelf.source_names[0], shelf.opening
    return Choices(source, shelf.source(source).opening + 1, a, None, b, None)


class Visit:
    """However long a visitor stays, this holds one image, its runs, and their latest uploads."""

    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.sources: dict[str, Source] = {}  # uploaded
        self.uploaded: list[dict[str, Contender]] = []  # each file's entries in the list of models
        self.kept: dict[str, Any] = {}  # one thing for each tab, by its name
        self.cancelled: set[object] = set()  # the jobs that are to stop at their next step
        self.choices: Choices | None = None  # the latest, which may be newer than a job's
        self.drawn: dict[object, object] = {}
        self.layouts: dict[object, Layout | None] = {}  # of the pictures on show
        self._subject: Subject | None = None
        self._spot: tuple[object, Point | None] = None, None  # a frame, and a place in it
        self._runs: dict[Contender, Run] = {}
        self._lock = threading.Lock()

    def __deepcopy__(self, _: object) -> "Visit":
        """Gradio copies the opening visit for each visitor. They share its models and results."""
        twin = Visit(self.shelf)
        twin._subject, twin._runs = self._subject, self._runs
        return twin

    @property
    def contenders(self) -> dict[str, Contender]:
        return {name: each for entries in self.uploaded for name, each in entries.items()}

    @property
    def source_names(self) -> list[str]:
        return [*self.sources, *self.shelf.source_names]

    @property
    def contender_names(self) -> list[str]:
        return [*self.contenders, *self.shelf.names]

    @property
    def spot(self) -> Point | None:
        """The last click, if it was on this image; every tab looks there.

        It outlasts a change of image, since a late redraw may still ask for the image before.
        """
        frame, spot = self._spot
        return spot if frame == self._frame_key else None

    @spot.setter
    def spot(self, spot: Point | None) -> None:
        self._spot = self._frame_key, spot

    @property
    def _frame_key(self) -> object:
        subject = self._subject
        return subject and (id(subject.dataset), subject.index)

    @property
    def frame_name(self) -> str:
        return self._subject.frame.name if self._subject else ""

    def source(self, name: str) -> Source:
        return self.sources.get(name) or self.shelf.source(name)

    def contender(self, name: str) -> Contender:
        return self.contenders.get(name) or self.shelf.contender(name)

    def subject(self, source: Source, index: int, reading: Reading) -> Subject:
        with self._lock:
            old = self._subject
            same_frame = old is not None and old.dataset is source.dataset and old.index == index
            if old is not None and same_frame and old.reading == reading:
                return old
            self._subject, self._runs = Subject(source.dataset, index, reading), {}
            return self._subject

    def runs(self, subject: Subject, contenders: tuple[Contender, ...]) -> list[Run]:
        """A model runs only if it has not yet seen the image."""
        with self._lock:
            known = self._runs if subject is self._subject else {}
            runs = {
                each: known.get(each) or each.run(subject) for each in dict.fromkeys(contenders)
            }
            if subject is self._subject:
                self._runs = runs
            return [runs[each] for each in contenders]

    def is_stale(self, part: object, *state: object) -> bool:
        """Whether `part` of the page was last drawn from another state. If so, draw it now."""
        stale = self.drawn.get(part) != state
        self.drawn[part] = state
        return stale


@dataclass(frozen=True)
class Now:
    """What a tab works from. Each part is made only if the tab asks for it."""

    visit: Visit
    choices: Choices

    @cached_property
    def source(self) -> Source:
        return self.visit.source(self.choices.source)

    @property
    def is_outdated(self) -> bool:
        """Whether the visitor has chosen another source, model or polarity since."""
        return (self.visit.choices or self.choices).basis != self.choices.basis

    @property
    def reading(self) -> Reading:
        return Reading(self.choices.polarity)

    @cached_property
    def subject(self) -> Subject:
        number, count = self.choices.number, len(self.source.dataset.frames)
        if number is None or not 1 <= number <= count:
            raise InputError(f"Type an image number from 1 to {count}.")
        return self.visit.subject(self.source, number - 1, self.reading)

    @cached_property
    def contenders(self) -> tuple[Contender, ...]:
        return tuple(map(self.visit.contender, (self.choices.model_a, self.choices.model_b)))

    @property
    def thresholds(self) -> tuple[float, ...]:
        typed = zip(
            (self.choices.threshold_a, self.choices.threshold_b), self.contenders, strict=True
        )
        return tuple(each.threshold if value is None else value for value, each in typed)

    @cached_property
    def comparison(self) -> Comparison:
        runs = self.visit.runs(self.subject, self.contenders)
        sides = map(Side, "AB", self.contenders, self.thresholds, runs)
        return Comparison(self.subject, tuple(sides), self.choices.rule)

    @property
    def lens(self) -> Lens:
        _ = self.subject  # the spot belongs to an image
        return Lens(self.choices.colours, self.visit.spot, self.choices.zoom)
