"""The clip that a frame belongs to, and how many objects each of its frames holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.inference.detections import Detections

USUAL_RATE = 25.0  # frames a second, where the source states none


@dataclass(frozen=True, eq=False)
class Footage:
    """A *position* is a frame's place in the clip, and an *index* its place in the data set."""

    dataset: Dataset = field(repr=False)
    name: str
    indices: tuple[int, ...]

    @classmethod
    def around(cls, dataset: Dataset, index: int) -> Self | None:
        """None for a lone still. Unlabelled stills of one size are taken for a clip's frames."""
        frame = dataset.frames[index]
        if frame.clip is None and dataset.classes:
            return None

        def belongs(other: Frame) -> bool:
            alike = (other.width, other.height) == (frame.width, frame.height)
            return other.clip == frame.clip and (alike or frame.clip is not None)

        indices = tuple(n for n, other in enumerate(dataset.frames) if belongs(other))
        return cls(dataset, frame.clip or dataset.name, indices) if indices[1:] else None

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def frames(self) -> list[Frame]:
        return [self.dataset.frames[index] for index in self.indices]

    @cached_property
    def positions(self) -> dict[int, int]:
        return {index: position for position, index in enumerate(self.indices)}

    @cached_property
    def is_timed(self) -> bool:
        """Whether the source says when each frame was taken."""
        return bool((np.diff(self._stated_times) > 0).all())

    @cached_property
    def times(self) -> np.ndarray:
        """Seconds from the first frame."""
        if self.is_timed:
            return self._stated_times - self._stated_times[0]
        return np.arange(len(self)) / USUAL_RATE

    @property
    def rate(self) -> float:
        return (len(self) - 1) / float(self.times[-1])

    @cached_property
    def true_counts(self) -> np.ndarray | None:
        return np.array([len(f.objects) for f in self.frames]) if self.dataset.classes else None

    def counts(self, known: Mapping[int, Detections], threshold: float) -> np.ndarray:
        """The detections in each frame, from those `known` by index; NaN where none are."""
        found = map(known.get, self.indices)
        return np.array(
            [np.nan if f is None else np.count_nonzero(f.scores >= threshold) for f in found], float
        )

    @cached_property
    def _stated_times(self) -> np.ndarray:
        return np.array([frame.time for frame in self.frames], float)
