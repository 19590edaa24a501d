"""GM-DETR's long-term memory (section 3.5), and MASA, through which the decoder reads it (3.6)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dronedet_core.models.layers import MLP, SelfAttention

BANK_SIZE = 32  # tokens for each slot
TOKENS_PER_STEP = 4  # banked at most for each class, and for the background
LEAST_CONFIDENCE = 0.3  # of a token that is banked for a class


class MemoryUpdater(nn.Module):
    """Eqs. 17-18: a learned vector for each slot attends to a bank of tokens seen in training.

    The paper attends to the current image, in training only, so that inference would meet a memory
    unlike any it was trained with. A bank makes both the same, and keeps inference pure.
    """

    bank: Tensor  # (S, 32, C), oldest first

    def __init__(self, width: int, heads: int, slots: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.empty(slots, 1, width).uniform_(-1, 1))
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = MLP(2 * width, width, width)
        self.register_buffer("bank", torch.empty(slots, BANK_SIZE, width).uniform_(-0.03, 0.03))

    def forward(self) -> Tensor:  # (S, C)
        recalled, _ = self.attention(self.embedding, self.bank, self.bank)
        return self.mlp(torch.cat([self.embedding, recalled], -1))[:, 0]

    @torch.no_grad()
    def remember(self, tokens: Tensor, logits: Tensor) -> None:
        """Bank the surest of `tokens` (n, C) for each class, and the least sure as background.

        The last slot is the background's. A mixed memory has that one slot for everything.
        """
        confidence, label = logits.sigmoid().max(-1)
        count, last = min(TOKENS_PER_STEP, len(tokens)), len(self.bank) - 1
        sure = confidence >= LEAST_CONFIDENCE
        for slot in label[sure].unique().tolist():
            scores, best = (confidence * (sure & (label == slot))).topk(count)
            self._push(min(slot, last), tokens[best[scores > 0]])
        self._push(last, tokens[confidence.topk(count, largest=False).indices])

    def _push(self, slot: int, tokens: Tensor) -> None:
        self.bank[slot] = torch.cat([self.bank[slot, len(tokens) :], tokens])


class MASA(SelfAttention):
    """Eqs. 19-21: the memory's slots join the keys and the values, where every query sees them."""

    def __init__(self, width: int, heads: int, compressed: int) -> None:
        super().__init__(width, heads)
        self.compress = nn.Linear(width, compressed)
        self.lift = nn.Linear(compressed, width, bias=False)
        self.softmax = nn.Softmax(-1)  # a module, so that a trace can read it with a hook

    def forward(
        self,
        content: Tensor,
        position: Tensor,
        bias: Tensor | None = None,
        memory: Tensor | None = None,  # (S, C)
    ) -> Tensor:
        if memory is None:
            return super().forward(content, position, bias)
        query, key, value = self.project(content, position)
        slots = self.split_heads(self.lift(self.compress(memory)).expand(len(content), -1, -1))
        scores = query @ torch.cat([key, slots], 2).mT / query.shape[-1] ** 0.5  # (B, M, Q, Q + S)
        if bias is not None:
            scores = scores + F.pad(bias, (0, len(memory)))
        return self.merge_heads(self.softmax(scores) @ torch.cat([value, slots], 2))
