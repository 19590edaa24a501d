"""How queries are chosen and boxes coded: the main difference between paper-size and nano."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from dronedet_core.models.outputs import Encoded, Selection
from dronedet_core.models.pyramid import Grid


class QueryScheme(nn.Module, ABC):
    """Chooses the queries, and tells the decoder how to read and move their boxes."""

    waits_for_values = False  # whether the CPU must read a result midway, as no CUDA graph can

    @abstractmethod
    def forward(self, encoded: Encoded) -> Selection: ...

    @abstractmethod
    def position(self, boxes: Tensor, grid: Grid) -> Tensor:
        """(B, Q, 4) -> (B, Q, C): what a query knows of its own box."""

    @abstractmethod
    def attention_bias(self, boxes: Tensor) -> Tensor | None:
        """(B, Q, 4) -> (B, M, Q, Q): what queries know of one another's boxes, if anything."""

    @abstractmethod
    def refine(self, boxes: Tensor, delta: Tensor, grid: Grid) -> Tensor:
        """Apply a box head's output. A zero `delta` leaves the boxes as they are."""

    @abstractmethod
    def class_head(self, width: int, classes: int) -> nn.Module:
        """A new classifier for a decoder layer, initialised to suit the queries' first logits."""
