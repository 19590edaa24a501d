"""On a GPU, replay a model's forward and backward passes as CUDA graphs. Crops keep their size."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dronedet_core.inference.cuda_graphs import map_tensors, record
from dronedet_core.models.detr import DETR
from dronedet_core.models.outputs import Outputs


class RecordedPasses:
    """Stands in for the model on batches of one shape. Gradients are set, not added up."""

    def __init__(self, model: DETR, images: Tensor) -> None:
        self.images, stream = images.clone(), torch.cuda.Stream(images.device)
        self.parameters = [each for each in model.parameters() if each.requires_grad]
        mixed = torch.is_autocast_enabled("cuda")  # its cache of weights would outlive the step
        with torch.autocast("cuda", torch.bfloat16, mixed, cache_enabled=False):
            self._rehearse(model)
            self.forward, outputs = record(lambda: model(self.images), stream)
        ends = _differentiable(outputs)
        self.incoming = [torch.zeros_like(end) for end in ends]
        self.backward, self.gradients = record(
            lambda: self._gradients(ends, self.incoming), stream, self.forward.pool()
        )
        self.outputs = map_tensors(lambda t: t.detach().requires_grad_(t.requires_grad), outputs)
        self.ends = _differentiable(self.outputs)

    def __call__(self, images: Tensor) -> Outputs:
        self.images.copy_(images)
        self.forward.replay()
        joined = iter(_Bridge.apply(self, *self.ends))
        return map_tensors(lambda t: next(joined) if t.requires_grad else t, self.outputs)

    def _rehearse(self, model: DETR) -> None:
        """Let libraries set themselves up, which no graph can, and leave the norms as they were."""
        statistics = [buffer.clone() for buffer in model.buffers()]
        ends = _differentiable(model(self.images))
        self._gradients(ends, [torch.zeros_like(end) for end in ends])
        for buffer, before in zip(model.buffers(), statistics, strict=True):
            buffer.copy_(before)

    def _gradients(self, ends: Sequence[Tensor], incoming: Sequence[Tensor]) -> list[Tensor | None]:
        with torch.autocast("cuda", enabled=False):
            found = torch.autograd.grad(ends, self.parameters, incoming, allow_unused=True)
        # Optimisers want each gradient laid out as its parameter is.
        return [
            g if g is None or g.stride() == p.stride() else torch.empty_like(p).copy_(g)
            for p, g in zip(self.parameters, found, strict=True)
        ]


class _Bridge(torch.autograd.Function):
    """Takes the loss's gradients for the outputs, and has the recorded backward pass go on."""

    @staticmethod
    def forward(ctx: Any, passes: RecordedPasses, *ends: Tensor) -> tuple[Tensor, ...]:
        ctx.passes = passes
        return tuple(end.detach() for end in ends)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[None, ...]:
        passes = ctx.passes
        torch._foreach_copy_(passes.incoming, incoming)
        passes.backward.replay()
        for parameter, gradient in zip(passes.parameters, passes.gradients, strict=True):
            parameter.grad = gradient
        return (None,) * (1 + len(incoming))


def _differentiable(outputs: Outputs) -> list[Tensor]:
    tensors: list[Any] = []
    map_tensors(lambda tensor: tensors.append(tensor) or tensor, outputs)  # type: ignore[func-returns-value]
    return [tensor for tensor in tensors if tensor.requires_grad]
