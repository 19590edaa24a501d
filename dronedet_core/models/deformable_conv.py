"""DCNv2: a 3×3 convolution whose nine taps move and fade, differently at every cell."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.bilinear import Taps, bilinear_taps, weighted_sum
from dronedet_core.models.layers import zeroed

BAND_VALUES = 2**20  # sampled at once on a CPU, outside training


class DeformableConv(nn.Module):
    """It starts with no offsets and every mask at 0.5: half of an ordinary convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.offset_and_mask = zeroed(nn.Conv2d(inputs, 27, 3, padding=1))
        self.weight = nn.Conv2d(inputs, outputs, 3).weight
        self.convolve = deform_conv  # export puts ONNX's own operator here

    def forward(self, features: Tensor) -> Tensor:  # (B, C, H, W) -> (B, C', H, W)
        offset, mask = self.offset_and_mask(features).float().contiguous().split([18, 9], 1)
        return self.convolve(features, offset, mask.sigmoid(), self.weight)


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

    table = features.permute(0, 2, 3, 1).reshape(-1, channels).float().contiguous()
    kernel = weight.permute(0, 2, 3, 1).flatten(1)  # (C', 9 × C)
    # Patches that fit the cache are faster. Not in training: each band would cost a whole gradient.
    banded = device.type == "cpu" and not torch.is_grad_enabled()
    cells = BAND_VALUES // (9 * channels) if banded else len(table)
    bands = zip(*(part.flatten(0, 2).split(cells) for part in taps), strict=True)
    patches = (weighted_sum(table, Taps(*band), 4).view(-1, 9 * channels) for band in bands)
    output = torch.cat([F.linear(band, kernel) for band in patches])
    return output.view(batch, height, width, -1).permute(0, 3, 1, 2)
