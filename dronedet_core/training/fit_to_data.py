"""Choose what a recipe leaves open by looking at the data, so that no set needs flags."""

import math

import numpy as np

from dronedet_core.data.dataset import Dataset
from dronedet_core.data.images import is_colourful
from dronedet_core.errors import InputError
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.training.recipes import Recipe

SMALLEST_CROP, LARGEST_CROP = 128, 256


def fit_to_data(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, Preprocessing]:
    """Shrink large objects to about 64 px while small ones keep 10; a crop holds two large ones."""
    boxes = np.concatenate([frame.objects.boxes for frame in dataset.frames])
    if not len(boxes):
        raise InputError(f"{dataset.name} has no boxes to learn from.")
    grey = not any(is_colourful(frame.read()) for frame in dataset.spread(32).frames)
    if recipe.augmentation == "salience":
        short = np.median([min(frame.width, frame.height) for frame in dataset.frames])
        size = recipe.size or int(np.clip(32 * round(short / 32), 64, 800))
        preprocessing = Preprocessing(
            size=size, keep_shape=True, grey=grey, imagenet_statistics=True
        )
        return recipe.changed({"size": size}), preprocessing
    if recipe.augmentation != "crops":
        recipe = recipe.changed({"size": recipe.size or 640})
        return recipe, Preprocessing(size=recipe.size, grey=grey)

    small, large = np.percentile((boxes[:, 2:] - boxes[:, :2]).max(1), [5, 95])
    wanted = min(1.0, max(64 / large, 10 / small), LARGEST_CROP / large)
    scale = recipe.scale or max(0.01, round(2 ** (round(2 * math.log2(wanted)) / 2), 2))
    side = int(np.clip(32 * round(2 * large * scale / 32), SMALLEST_CROP, LARGEST_CROP))
    recipe = recipe.changed({"scale": scale, "size": recipe.size or side})
    return recipe, Preprocessing(scale=scale, grey=grey)
