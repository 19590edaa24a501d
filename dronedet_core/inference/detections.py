"""What a detector found in one image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.dataset import Category

SCORING_THRESHOLD = 0.001  # AP needs the weak detections too


@dataclass(frozen=True)
class Detections:
    """One row a detection. A detector gives them best first."""

    boxes: NDArray[np.floating]  # (N, 4) xyxy, in the original image's pixels
    scores: NDArray[np.floating]  # (N,) from 0 to 1
    labels: NDArray[np.int64]  # (N,) places in `classes`
    queries: NDArray[np.int64]  # (N,) the query behind each, or -1 if unknown
    classes: tuple[Category, ...]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        columns = (self.boxes[rows], self.scores[rows], self.labels[rows], self.queries[rows])
        return type(self)(*columns, self.classes)

    def above(self, threshold: float) -> Self:
        return self[self.scores >= threshold]

    @property
    def names(self) -> list[str]:
        return [self.classes[label].name for label in self.labels]
