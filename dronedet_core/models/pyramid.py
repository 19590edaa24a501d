"""Feature maps of several strides, laid end to end as one sequence of tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from torch import Tensor

FEWEST_BY_AREA, MOST_BY_AREA = 24, 2000  # self-attention's memory grows with the square


class Level(NamedTuple):
    height: int
    width: int
    stride: int
    start: int  # the index of its first token


@dataclass(frozen=True)
class Grid:
    """Where each token lies. Levels run from fine to coarse, and each is stored row by row."""

    levels: tuple[Level, ...]
    image_size: tuple[int, int]  # width, height
    device: torch.device

    @classmethod
    def of(cls, maps: Sequence[Tensor], strides: Sequence[int], images: Tensor) -> Self:
        starts = accumulate((level.shape[2] * level.shape[3] for level in maps), initial=0)
        levels = tuple(
            Level(level.shape[2], level.shape[3], stride, start)
            for level, stride, start in zip(maps, strides, starts, strict=False)
        )
        return cls(levels, (images.shape[3], images.shape[2]), images.device)

    @cached_property
    def table(self) -> Tensor:
        """(4, L): the height, width, stride and start of each level."""
        return torch.stack([self._constants(level) for level in self.levels], 1)

    @cached_property
    def box_scale(self) -> Tensor:
        """(4,): divides a box in pixels into shares of the image."""
        return self._constants(self.image_size * 2).float()

    @cached_property
    def cells(self) -> Tensor:
        """(N, 4): each token's own square, as a box."""
        squares = []
        for height, width, stride, _ in self.levels:
            y, x = torch.meshgrid(
                torch.arange(height, device=self.device) + 0.5,
                torch.arange(width, device=self.device) + 0.5,
                indexing="ij",
            )
            one = torch.ones_like(x)
            squares.append(torch.stack([x, y, one, one], -1).flatten(0, 1) * stride)
        return torch.cat(squares)

    def _constants(self, numbers: Sequence[int]) -> Tensor:
        """Filled in on the device: copying them to a GPU would make it wait."""
        return torch.cat([torch.full((1,), number, device=self.device) for number in numbers])

    def count_for_area(self, count: int) -> int:
        """Scale a count that is meant for 640 × 512 pixels to this image."""
        wanted = round(count * self.image_size[0] * self.image_size[1] / (640 * 512))
        return min(max(wanted, min(FEWEST_BY_AREA, count)), MOST_BY_AREA, len(self.cells))

    def to_maps(self, tokens: Tensor) -> list[Tensor]:
        """(B, N, C) -> a (B, C, H, W) view of each level."""
        pieces = tokens.split([level.height * level.width for level in self.levels], 1)
        return [
            piece.unflatten(1, (level.height, level.width)).permute(0, 3, 1, 2)
            for piece, level in zip(pieces, self.levels, strict=True)
        ]


def to_tokens(maps: Sequence[Tensor]) -> Tensor:
    """Maps of shape (B, C, H, W) -> (B, N, C)."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)


def pick(tokens: Tensor, index: Tensor) -> Tensor:
    """The rows `index` (B, Q) of `tokens` (B, N, C) -> (B, Q, C)."""
    return tokens.gather(1, index[..., None].expand(-1, -1, tokens.shape[-1]))


def put(tokens: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """A copy of `tokens` (B, N, C) with `rows` (B, Q, C) at `index` (B, Q)."""
    return tokens.scatter(1, index[..., None].expand_as(rows), rows.type_as(tokens))
