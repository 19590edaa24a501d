"""Run a model on a batch, and add up all that it is trained to get right."""

import torch
from torch import Tensor, nn

from dronedet_core.errors import InputError
from dronedet_core.models.detr import DETR
from dronedet_core.models.layers import full_precision
from dronedet_core.models.outputs import Outputs, Predictions
from dronedet_core.training.denoising import Denoiser
from dronedet_core.training.dense_loss import dense_loss
from dronedet_core.training.matcher import Pairs, match
from dronedet_core.training.recipes import Recipe
from dronedet_core.training.salience_loss import SALIENCE_LOSSES, filtering_losses
from dronedet_core.training.set_loss import CLASS_LOSSES, set_loss
from dronedet_core.training.targets import Targets


class DivergedError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "The model's predictions stopped being finite, which is no fault of the labels; "
            "the last saved checkpoint is kept. Try a lower rate with --set recipe.rate=VALUE."
        )


class Objective(nn.Module):
    """Holds the model, and the only parameters that see labels: the denoiser's."""

    def __init__(self, model: DETR, recipe: Recipe, classes: int, width: int) -> None:
        super().__init__()
        self.model = model
        self.class_loss = CLASS_LOSSES[recipe.class_loss]
        self.salience_loss = SALIENCE_LOSSES[recipe.salience_loss]
        budget = recipe.denoising_queries
        self.denoiser = Denoiser(classes, width, budget) if budget else None

    def forward(self, images: Tensor, targets: Targets) -> tuple[dict[str, Tensor], Outputs]:
        """The named terms of the loss, already weighted, and the outputs that they came from."""
        extra = None
        if self.denoiser and targets.labels.shape[1]:
            extra = self.denoiser(targets, (images.shape[3], images.shape[2]))
        outputs = self.model(images, extra)
        if not (outputs.final.logits.sum() + outputs.final.boxes.sum()).isfinite():
            raise DivergedError
        with full_precision(images):
            return self.losses(outputs, targets), outputs

    def losses(self, outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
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
        else:
            terms["proposal_class"], terms["proposal_box"] = dense_loss(
                selection.token_logits, selection.token_boxes, targets, grid
            )
        if filtering := outputs.encoded.filtering:
            terms |= filtering_losses(
                filtering, selection.token_logits, targets, grid, self.salience_loss
            )
        if self.denoiser:
            terms["denoising"] = layers.new_zeros(())
            if targets.labels.shape[1]:
                pairs, groups = self.denoiser.pairs(targets), self.denoiser.group_count(targets)
                mended = torch.stack([loss(layer.extra, pairs) for layer in outputs.layers])
                terms["denoising"] = mended.sum() / groups
        return terms
