"""Run a model on a batch, and add up all that it is trained to get right."""

import torch
from torch import Tensor, nn

from dronedet_core.errors import InputError
from dronedet_core.models.detr import DETR
from dronedet_core.models.layers import full_precision
from dronedet_core.models.outputs import Outputs, Predictions
from dronedet_core.models.pyramid import pick
from dronedet_core.training.denoising import Denoiser
from dronedet_core.training.dense_loss import dense_loss
from dronedet_core.training.matcher import Pairs, match
from dronedet_core.training.recipes import Recipe
from dronedet_core.training.replay import RecordedPasses
from dronedet_core.training.salience_loss import SALIENCE_LOSSES, filtering_losses
from dronedet_core.training.set_loss import CLASS_LOSSES, set_loss
from dronedet_core.training.targets import Targets


class DivergedError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "The model's predictions stopped being finite, which is no fault of the labels; "
            "any checkpoint saved before is kept. Start a new run with a lower --set recipe.rate."
        )


def check_finite(*tensors: Tensor) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise DivergedError


class Objective(nn.Module):
    """Holds the model, and the only parameters that see labels: the denoiser's."""

    def __init__(self, model: DETR, recipe: Recipe, classes: int, width: int) -> None:
        super().__init__()
        self.model = model
        self.class_loss = CLASS_LOSSES[recipe.class_loss]
        self.salience_loss = SALIENCE_LOSSES[recipe.salience_loss]
        self.dense_supervision = recipe.dense_supervision
        budget = recipe.denoising_queries
        self.denoiser = Denoiser(classes, width, budget) if budget else None
        self.replays = recipe.cuda_graphs and recipe.augmentation == "crops" and not budget
        self._recorded: dict[torch.Size, RecordedPasses] = {}

    def forward(
        self,
        images: Tensor,
        batch: Targets,
        part: slice = slice(None),
        random: torch.Generator | None = None,
    ) -> tuple[dict[str, Tensor], Outputs]:
        """The named terms of the loss, already weighted, and the outputs that they came from.

        `images` may be only a `part` of the batch. The terms of all parts add up to the batch's.
        """
        extra = None
        if self.denoiser and batch.labels.shape[1]:
            extra = self.denoiser(batch, (images.shape[3], images.shape[2]), random, part)
        if self.replays and images.is_cuda and len(images) == len(batch.labels):
            if images.shape not in self._recorded:
                self._recorded[images.shape] = RecordedPasses(self.model, images)
            outputs = self._recorded[images.shape](images)
        else:
            outputs = self.model(images, extra)
        check_finite(*outputs.final)
        with full_precision(images):
            return self.losses(outputs, batch, part), outputs

    def losses(self, outputs: Outputs, batch: Targets, part: slice) -> dict[str, Tensor]:
        targets = batch.part(part)
        grid, selection = outputs.encoded.grid, outputs.selection

        def loss(predictions: Predictions, pairs: Pairs | None = None) -> Tensor:  # class, box
            pairs = pairs or match(predictions, targets, grid.box_scale)
            return torch.stack(
                set_loss(predictions, targets, pairs, grid.box_scale, self.class_loss)
            )

        terms = {}
        layers = torch.stack([loss(layer.predictions) for layer in outputs.layers])
        terms["class"], terms["box"] = layers.sum(0)
        if selection.token_boxes is None:
            terms["proposal_class"], terms["proposal_box"] = loss(selection.proposals)
        elif self.dense_supervision:
            terms["proposal_class"], terms["proposal_box"] = dense_loss(
                selection.token_logits, selection.token_boxes, targets, grid
            )
        else:
            everywhere = (selection.token_logits, selection.token_boxes)
            chosen = Predictions(*(pick(part, selection.chosen) for part in everywhere))
            terms["proposal_class"], terms["proposal_box"] = loss(chosen)
        if self.denoiser:
            terms["denoising"] = layers.new_zeros(())
            if targets.labels.shape[1]:
                pairs, groups = self.denoiser.pairs(targets), self.denoiser.group_count(targets)
                mended = torch.stack([loss(layer.extra, pairs) for layer in outputs.layers])
                terms["denoising"] = mended.sum() / groups
        terms = {name: term * (targets.divisor / batch.divisor) for name, term in terms.items()}
        if filtering := outputs.encoded.filtering:
            whole = batch if len(batch.labels) > len(targets.labels) else None
            terms |= filtering_losses(
                filtering, selection.token_logits, targets, grid, self.salience_loss, whole
            )
        return terms
