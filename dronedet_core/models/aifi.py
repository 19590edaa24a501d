"""AIFI: one transformer layer, on the coarsest map only, where tokens are few (RT-DETR)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import MLP, SelfAttention, sine_code


class AIFI(nn.Module):
    """With a `window`, cells attend within squares of that side.

    A model trained on crops then meets the same positions, and as many keys, on a whole frame.
    """

    def __init__(self, width: int, heads: int, hidden: int, window: int | None) -> None:
        super().__init__()
        self.window = window
        self.attention = SelfAttention(width, heads)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = MLP(width, hidden, width, activation=nn.GELU)
        self.feed_forward_norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:  # (B, C, H, W) -> (B, C, H, W)
        batch, channels, height, width = features.shape
        rows, columns = (self.window, self.window) if self.window else (height, width)
        tokens = _to_windows(features, rows, columns)  # (windows, rows × columns, C)
        real = None
        if height % rows or width % columns:
            real = _to_windows(torch.ones_like(features[:, :1]), rows, columns).bool().mT[:, None]

        cell = torch.arange(rows * columns, device=features.device)
        position = sine_code(torch.stack([cell // columns, cell % columns], -1), channels // 2)
        tokens = self.attention_norm(tokens + self.attention(tokens, position, real))
        tokens = self.feed_forward_norm(tokens + self.feed_forward(tokens))

        windows = tokens.view(batch, -(-height // rows), -1, rows, columns, channels)
        merged = windows.transpose(2, 3).flatten(3, 4).flatten(1, 2)  # (B, H, W, C), padded
        return merged[:, :height, :width].permute(0, 3, 1, 2)


def _to_windows(features: Tensor, rows: int, columns: int) -> Tensor:
    _, channels, height, width = features.shape
    padded = F.pad(features, (0, -width % columns, 0, -height % rows))
    windows = padded.unflatten(3, (-1, columns)).unflatten(2, (-1, rows))
    return windows.permute(0, 2, 4, 3, 5, 1).reshape(-1, rows * columns, channels)
