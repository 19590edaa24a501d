"""DCNv2: a 3×3 convolution whose nine taps move and fade, differently at every cell."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.bilinear import bilinear_taps, weighted_sum
from dronedet_core.models.layers import zeroed


class DeformableConv(nn.Module):
    """It starts with no offsets and every mask at 0.5: half of an ordinary convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.offset_and_mask = zeroed(nn.Conv2d(inputs, 27, 3, padding=1))
        self.weight = nn.Conv2d(inputs, outputs, 3).weight

    def forward(self, features: Tensor) -> Tensor:  # (B, C, H, W) -> (B, C', H, W)
        offset, mask = self.offset_and_mask(features).float().contiguous().split([18, 9], 1)
        return deform_conv(features, offset, mask.sigmoid(), self.weight)


def deform_conv(features: Tensor, offset: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """torchvision's `deform_conv2d` at padding 1, as a gather and one matrix product.

    `offset` (B, 18, H, W) holds a (dy, dx) pair for each tap, and `mask` (B, 9, H, W) its gain.
    """
    batch, channels, height, width = features.shape
    device = features.device
    tap = torch.arange(9, device=device)[:, None, None]
    y = offset[:, 0::2] + (torch.arange(height, device=device)[:, None] + tap // 3 - 1)
    x = offset[:, 1::2] + (torch.arange(width, device=device) + tap % 3 - 1)
    start = torch.arange(batch, device=device, dtype=torch.int32) * (height * width)
    x, y, mask = (part.permute(0, 2, 3, 1).contiguous() for part in (x, y, mask))  # (B, H, W, 9)
    taps = bilinear_taps(x, y, mask, height, width, start[:, None, None, None])

    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    patches = weighted_sum(table, taps, 4).view(batch, height, width, 9 * channels)
    return F.linear(patches, weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)
