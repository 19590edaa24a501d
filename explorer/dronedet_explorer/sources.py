"""Where images come from. Simulated scenes, data sets, uploads and samples all take one form."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import NoReturn, overload
from weakref import WeakKeyDictionary

from dronedet_core.analysis.comparison import Contender
from dronedet_core.analysis.survey import Survey
from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.data.reading import Reading
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import FRAMES_PER_SECOND, simulate_clip, simulate_still
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections

SCENES, CLIP_FRAMES = 40, 60
OPENING_SCENE = 15
MOST_FRAME_PIXELS = 25_000_000  # each visitor holds a frame, and two traces of all its tiles


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    dataset: Dataset = field(repr=False)
    opening: int = 0  # the index of the frame to show first
    folder: Path | None = None  # of an upload
    _results: WeakKeyDictionary[Contender, dict] = field(default_factory=WeakKeyDictionary)

    @classmethod
    def of(cls, dataset: Dataset, name: str | None = None) -> "Source":
        """It opens on the first readable frame with a drone in it, or else with any object."""
        if not dataset.frames:
            raise InputError(f"{dataset.name} lists no images.")
        if large := [frame for frame in dataset.frames if _is_too_large(frame)]:
            if len(large) == len(dataset.frames):
                _refuse(large[0])
            frames = [
                _refused(frame) if _is_too_large(frame) else frame for frame in dataset.frames
            ]
            dataset = replace(dataset, frames=frames)
        drone = next((n for n, each in enumerate(dataset.classes) if each.key == "drone"), -1)
        ranks = [
            (bool(frame.problem), drone not in frame.objects.labels, not len(frame.objects))
            for frame in dataset.frames
        ]
        return cls(name or dataset.name, dataset, ranks.index(min(ranks)))

    def results(self, contender: Contender) -> dict:
        """A place for what is known of a model on this source, for as long as both last."""
        return self._results.setdefault(contender, {})

    def detections(self, contender: Contender, reading: Reading) -> dict[int, Detections]:
        """Those known so far, by frame. Whoever runs the model over the source adds to them."""
        return self.results(contender).setdefault(("detections", reading), {})

    def survey(self, contender: Contender, reading: Reading) -> Survey:
        """All that is known of a model on this source. It shares `detections`."""
        new = Survey(self.dataset, reading, self.detections(contender, reading))
        return self.results(contender).setdefault(("survey", reading), new)

    def find(self, words: str, after: int) -> int:
        """The next frame whose name holds `words`."""
        frames, wanted = self.dataset.frames, words.strip().casefold()
        for step in range(1, len(frames) + 1):
            if wanted in frames[index := (after + step) % len(frames)].name.casefold():
                return index
        raise InputError(f"No image of {self.name} has “{words.strip()}” in its name.")


def _is_too_large(frame: Frame) -> bool:
    return frame.width * frame.height > MOST_FRAME_PIXELS


def _over_the_limit(frame: Frame) -> str:
    return (
        f"{frame.name} is {frame.width}×{frame.height}, over the explorer's limit of "
        f"{MOST_FRAME_PIXELS:,} pixels; use dronedet predict."
    )


def _refuse(frame: Frame, reading: Reading | None = None) -> NoReturn:
    raise InputError(_over_the_limit(frame))


def _refused(frame: Frame) -> Frame:
    """It keeps its place in the set, as any other unreadable frame does."""
    return replace(frame, read=partial(_refuse, frame), problem=_over_the_limit(frame))


class _Unmade(Sequence[Frame]):
    """Frames that are simulated when first asked for, so that the page opens at once."""

    def __init__(self, count: int, make: Callable[[int], Frame]) -> None:
        self._indices, self._make = range(count), cache(make)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, at: int) -> Frame: ...
    @overload
    def __getitem__(self, at: slice) -> list[Frame]: ...
    def __getitem__(self, at: int | slice) -> Frame | list[Frame]:
        chosen = self._indices[at]
        return self._make(chosen) if isinstance(chosen, int) else list(map(self._make, chosen))


def simulated_scenes() -> Source:
    frames = _Unmade(SCENES, lambda index: as_frame(simulate_still(index + 1), index + 1))
    return _simulated("Simulated scenes", frames, OPENING_SCENE - 1)


def simulated_clip() -> Source:
    scenes = enumerate(simulate_clip(OPENING_SCENE, CLIP_FRAMES), 1)
    filmed: list[Frame] = []
    filming = threading.Lock()

    def film(index: int) -> Frame:
        with filming:
            while len(filmed) <= index:
                n, scene = next(scenes)
                frame, time = as_frame(scene, n), (n - 1) / FRAMES_PER_SECOND
                filmed.append(replace(frame, name=f"clip#{n}", clip="simulated swarm", time=time))
        return filmed[index]

    return _simulated("Simulated clip", _Unmade(CLIP_FRAMES, film), 0)


def _simulated(name: str, frames: Sequence[Frame], opening: int) -> Source:
    return Source(name, Dataset(name, CLASSES, frames, simulated=True, format="simulator"), opening)
