"""Contrastive denoising: hand the decoder spoilt copies of the true boxes, and have it mend them.

Their answers are known without matching, which is unstable early in training.
"""

import torch
from torch import Generator, Tensor, nn

from dronedet_core.boxes import to_cxcywh, to_xyxy
from dronedet_core.models.outputs import ExtraQueries, Queries
from dronedet_core.training.matcher import Pairs
from dronedet_core.training.targets import Targets

RELABEL_CHANCE = 0.25


class Denoiser(nn.Module):
    """Each group holds a near copy of every box, to be mended, then a far one, to be rejected."""

    def __init__(self, classes: int, width: int, budget: int) -> None:
        super().__init__()
        self.budget = budget
        self.label_embedding = nn.Embedding(classes, width)

    def group_count(self, targets: Targets) -> int:
        return max(1, self.budget // targets.labels.shape[1])

    def forward(
        self,
        targets: Targets,
        image_size: tuple[int, int],
        random: Generator | None = None,
        part: slice = slice(None),
    ) -> ExtraQueries:
        """G groups × 2 copies × T boxes, in that order, for a `part` of the batch."""
        (batch, most), device = targets.labels.shape, targets.labels.device
        groups, classes = self.group_count(targets), self.label_embedding.num_embeddings

        labels = targets.labels.repeat(1, 2 * groups)
        redrawn = torch.rand(labels.shape, device=device, generator=random) < RELABEL_CHANCE
        labels = torch.where(redrawn, torch.randint_like(labels, classes, generator=random), labels)
        content = self.label_embedding(labels) * targets.present.repeat(1, 2 * groups)[..., None]

        index = torch.arange(2 * groups * most, device=device)
        far = (index // most % 2)[:, None]
        boxes = _jittered(targets.boxes.repeat(1, 2 * groups, 1), far, image_size, random)
        # All of the batch's noise is drawn, so that an image's is the same however it is divided.
        logits = content.new_zeros(batch, len(index), classes)
        return ExtraQueries(Queries(content[part], boxes[part], logits[part]), index // (2 * most))

    def pairs(self, targets: Targets) -> Pairs:
        """Each near copy with the box that it was made from."""
        groups, most = self.group_count(targets), targets.labels.shape[1]
        present = targets.present[:, None].expand(-1, groups, -1)
        image, group, target = present.nonzero(as_tuple=True)
        return Pairs(image, group * 2 * most + target, target)


def _jittered(
    boxes: Tensor, far: Tensor, image_size: tuple[int, int], random: Generator | None
) -> Tensor:
    """Move each edge by up to half of the box's size, or for `far` copies by half to all of it."""
    sign = torch.randint_like(boxes, 2, generator=random) * 2 - 1
    reach = torch.rand_like(boxes, generator=random) + far
    shift = sign * reach * boxes[..., 2:].repeat(1, 1, 2) / 2
    xyxy = (to_xyxy(boxes) + shift).clamp(min=0).minimum(boxes.new_tensor(image_size * 2))
    return to_cxcywh(xyxy).clamp(min=0.01)  # the edges of a far copy may have crossed
