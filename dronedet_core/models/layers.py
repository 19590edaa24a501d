"""The ordinary layers that every stage is built from."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Activation = Callable[[], nn.Module]
Norm = Callable[[int], nn.Module]


class ConvNorm(nn.Module):
    """Convolution, norm and an activation, padded so that only the stride changes the size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        activation: Activation = nn.Identity,
        groups: int = 1,
        dilation: int = 1,
        norm: Norm = nn.BatchNorm2d,
    ) -> None:
        super().__init__()
        padding = kernel // 2 * dilation
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, False)
        self.norm = norm(outputs)
        self.activation = activation()
        if isinstance(self.activation, nn.ReLU | nn.SiLU):
            self.activation.inplace = True  # a fresh map costs a CPU more than the activation does

    def forward(self, features: Tensor) -> Tensor:
        if self.is_affine:
            return self.activation(self.conv._conv_forward(features, *self.folded()))
        return self.activation(self.norm(self.conv(features)))

    @property
    def is_affine(self) -> bool:
        """Outside training, BatchNorm only scales and shifts, which the convolution can do too."""
        return isinstance(self.norm, nn.BatchNorm2d) and not self.norm.training

    def folded(self) -> tuple[Tensor, Tensor]:
        """The kernel and bias of one convolution that does the work of both."""
        norm = cast(Any, self.norm)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        return self.conv.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale


class MLP(nn.Module):
    """Linear layers of the given widths, with an activation between them."""

    def __init__(
        self, *widths: int, activation: Activation = nn.ReLU, start_at_zero: bool = False
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.activation = activation()
        if start_at_zero:
            zeroed(self.layers[-1])

    def forward(self, features: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            features = self.activation(layer(features))
        return last(features)


class SelfAttention(nn.Module):
    """Multi-head attention in which position shapes who looks at whom, but is not passed on."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (xavier(width, width) for _ in range(4))

    def forward(self, content: Tensor, position: Tensor, bias: Tensor | None = None) -> Tensor:
        """(B, Q, C) -> (B, Q, C). `bias` is added to the (B, M, Q, Q) scores; False hides a key."""
        return self.merge_heads(
            F.scaled_dot_product_attention(*self.project(content, position), bias)
        )

    def project(self, content: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        placed = content + position
        query, key, value = self.query(placed), self.key(placed), self.value(content)
        return self.split_heads(query), self.split_heads(key), self.split_heads(value)

    def split_heads(self, tokens: Tensor) -> Tensor:  # (B, Q, C) -> (B, M, Q, C / M)
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def merge_heads(self, attended: Tensor) -> Tensor:  # (B, M, Q, C / M) -> (B, Q, C)
        return self.output(attended.transpose(1, 2).flatten(2))


class SqueezeExcitation(nn.Module):
    """Weigh each channel by what the whole map holds."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = channel_mlp(width)

    def forward(self, features: Tensor) -> Tensor:  # (B, C, H, W) -> (B, C, H, W)
        return features * self.mlp(features.mean((2, 3))).sigmoid()[..., None, None]


def channel_mlp(width: int) -> MLP:
    """A sixteenfold bottleneck. Below 8 units, all of them could start dead."""
    return MLP(width, max(8, width // 16), width)


def sine_code(values: Tensor, width: int) -> Tensor:
    """(..., D) -> (..., D × width): each value's sines, then cosines, at falling frequencies."""
    frequency = 10_000 ** -(torch.arange(width // 2, device=values.device) / (width // 2))
    angles = values[..., None] * frequency
    return torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)


def full_precision(like: Tensor) -> AbstractContextManager:
    """Leave bf16, whose numbers beyond 256 lie 2 apart: too coarse for a small box."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def xavier(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def rare_class_head(width: int, classes: int) -> nn.Linear:
    """A classifier that starts at probability 0.01, since almost everything is background."""
    head = nn.Linear(width, classes)
    nn.init.constant_(head.bias, -math.log(99))
    return head
