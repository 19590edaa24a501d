"""A batch's true boxes, in the form that matching and the losses read."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dronedet_core.boxes import to_cxcywh


class Targets(NamedTuple):
    """Padded to the T boxes of the fullest image."""

    boxes: Tensor  # (B, T, 4) cxcywh pixels
    labels: Tensor  # (B, T)
    present: Tensor  # (B, T) false for padding

    @classmethod
    def of(cls, xyxy: Sequence[Tensor], labels: Sequence[Tensor]) -> Self:
        padded = pad_sequence(list(labels), batch_first=True, padding_value=-1)
        boxes = pad_sequence([to_cxcywh(each) for each in xyxy], batch_first=True, padding_value=1)
        return cls(boxes.float(), padded.clamp(min=0), padded >= 0)

    @classmethod
    def from_rows(cls, rows: Tensor) -> Self:
        """The inverse of `as_rows`. Zeros at the end of a row are padding."""
        fields = rows.view(len(rows), rows.shape[1] // 6, 6)
        present = fields[..., 5] > 0
        return cls(fields[..., :4].where(present[..., None], 1), fields[..., 4].long(), present)

    def as_rows(self) -> Tensor:
        """(B, T × 6), the form in which processes exchange them."""
        fields = [self.boxes, self.labels[..., None], self.present[..., None]]
        return torch.cat(fields, 2).flatten(1)

    def part(self, images: slice) -> Self:
        return type(self)(*(field[images] for field in self))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in self))

    @property
    def divisor(self) -> Tensor:
        """The number of boxes, which losses are divided by; 1 if there is none."""
        return self.present.sum().clamp(min=1)
