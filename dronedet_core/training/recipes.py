"""How a model is trained: losses, augmentation and schedule. The model knows none of it."""

import math
from typing import Literal

from pydantic import Field

from dronedet_core.inference.preprocessing import Side
from dronedet_core.models.config import ModelConfig
from dronedet_core.settings import Settings


class Recipe(Settings):
    """The defaults are RT-DETR's."""

    epochs: int | None = Field(default=72, ge=1)  # the length of a run for which none is given
    batch_size: int = Field(default=16, ge=1, le=4096)
    augmentation: Literal["rt-detr", "salience", "crops", "none"] = "rt-detr"
    size: Side | None = 640  # of the input, its short side or a crop; None follows the data
    scale: float | None = Field(default=None, ge=0.01, le=4)  # of crops; None follows the data
    mosaic_share: float = Field(default=0.0, ge=0, le=1)  # of steps that join crops in fours

    rate: float = Field(default=1e-4, gt=0)
    muon_factor: float = Field(
        default=0.0, ge=0
    )  # on the rate, for hidden layers; 0 is AdamW alone
    pretrained_backbone_factor: float = Field(default=0.1, ge=0)  # on the rate
    freeze_pretrained: bool = False  # a pretrained backbone's norms, stem and first stage
    offset_factor: float = Field(default=1.0, ge=0)  # on the rate of attention's sampling offsets
    tap_factor: float = Field(default=1.0, ge=0)  # on the rate of deformable convolutions' offsets
    weight_decay: float = Field(default=1e-4, ge=0)
    gradient_clip: float = Field(default=0.1, gt=0)
    warmup_steps: int = Field(default=2000, ge=0)
    schedule: Literal["constant", "step", "cosine", "linear-tail"] = "constant"
    floor: float = Field(default=0.0, ge=0, le=1)  # the last rate, as a share of the first
    ema_decay: float = Field(default=0.9999, ge=0, lt=1)  # 0 turns averaging off
    ema_ramp: int = Field(default=2000, ge=1)
    bf16: bool = True  # only ever where the hardware has it natively
    cuda_graphs: bool = False  # replay the passes over crops on a GPU; see replay.py

    class_loss: Literal["varifocal", "matchability"] = "varifocal"
    salience_loss: Literal["soft-focal", "printed"] = "soft-focal"
    dense_supervision: bool = True  # of peak queries' proposals; otherwise only matches learn
    denoising_queries: int = Field(default=100, ge=0, le=1000)

    def rate_factor(self, step: int, progress: float) -> float:
        """The share of `rate` to use at `step`, when `progress` (0 to 1) of the run has passed."""
        # A short run would otherwise end before its warm-up does.
        warmup = min(1.0, max((step + 1) / (self.warmup_steps + 1), progress / 0.1))
        decay = {
            "constant": 1.0,
            "step": float(progress < 10 / 12),
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "linear-tail": min(1.0, (1 - progress) / 0.6),
        }[self.schedule]
        return warmup * (self.floor + (1 - self.floor) * decay)


_SALIENCE = Recipe(
    epochs=12,
    batch_size=10,
    augmentation="salience",
    size=800,
    freeze_pretrained=True,
    offset_factor=0.1,
    warmup_steps=1000,
    schedule="step",
    floor=0.1,
    ema_decay=0,
)
RECIPES = {
    "salience-detr": _SALIENCE,
    "gm-detr": _SALIENCE.changed({"epochs": 120, "batch_size": 4, "size": None}),
    "rt-detr": Recipe(),
    "drone-detr": Recipe(epochs=200, batch_size=4, schedule="cosine", floor=0.1),
    "crop": Recipe(
        epochs=None,
        batch_size=24,
        augmentation="crops",
        size=None,
        mosaic_share=0.5,
        rate=4e-3,
        muon_factor=2.0,
        pretrained_backbone_factor=1.0,
        tap_factor=0.03,  # at the full rate, taps leave the map, where no gradient brings them back
        weight_decay=0.02,
        gradient_clip=5.0,
        warmup_steps=40,
        schedule="linear-tail",
        floor=0.01,
        ema_decay=0.99,
        ema_ramp=200,
        class_loss="matchability",
        denoising_queries=0,
    ),
}


def recipe_for(preset: str, config: ModelConfig) -> Recipe:
    """Nano models learn from crops; paper-size ones, and their ablation rows, by their paper."""
    if config.any_size:
        return RECIPES["crop"]
    return RECIPES.get(preset.partition(":")[0].removesuffix("-nano"), RECIPES["rt-detr"])
