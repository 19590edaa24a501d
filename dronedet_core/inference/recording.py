"""Hooks that catch what is in none of a model's outputs, as it runs on one image."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor, nn

from dronedet_core.models.aifi import AIFI
from dronedet_core.models.deformable_attention import Samples
from dronedet_core.models.edf_fam import EDFFAM
from dronedet_core.models.memory import MASA
from dronedet_core.models.sparse_layer import DeformableSelfAttention


@dataclass
class Recorded:
    gates: list[tuple[str, Tensor]] = field(default_factory=list)  # path, (H, W) mean gate
    memory_attention: list[Tensor] = field(default_factory=list)  # (Q, S) for each layer
    aifi: list[Tensor] = field(default_factory=list)  # queries, keys: (windows, cells, M, C / M)
    aifi_window: int | None = None
    token_samples: list[Samples] = field(default_factory=list)  # for each sparse encoder layer

    def keep_gate(self, path: str, gate: Tensor) -> None:
        self.gates.append((path, gate[0].mean(0)))

    def keep_memory_attention(self, weights: Tensor) -> None:  # (B, M, Q, Q + S)
        self.memory_attention.append(weights[0, :, :, weights.shape[2] :].mean(0))

    def keep_projection(self, heads: int, projected: Tensor) -> None:
        self.aifi.append(projected.unflatten(-1, (heads, -1)))

    def keep_related_weights(self, weights: Tensor) -> None:
        self.token_samples[-1] = self.token_samples[-1]._replace(weights=weights)


@contextmanager
def recording(model: nn.Module) -> Iterator[Recorded]:
    recorded = Recorded()
    with ExitStack() as hooks:

        def watch(module: nn.Module, keep: Callable[[Any], None]) -> None:
            hooks.enter_context(module.register_forward_hook(lambda _, __, output: keep(output)))

        for name, module in model.named_modules():
            if isinstance(module, EDFFAM):
                path = name.split(".")[-2].replace("_", "-")
                watch(module.gate, partial(recorded.keep_gate, path))
            elif isinstance(module, MASA):
                watch(module.softmax, recorded.keep_memory_attention)
            elif isinstance(module, AIFI):
                recorded.aifi_window = module.window
                for projection in (module.attention.query, module.attention.key):
                    watch(projection, partial(recorded.keep_projection, module.attention.heads))
            elif isinstance(module, DeformableSelfAttention):
                watch(module.sampler, recorded.token_samples.append)
                if module.relation:
                    watch(module.relation, recorded.keep_related_weights)
        yield recorded
