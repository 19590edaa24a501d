"""Choose what a recipe leaves open by looking at the data, so that no set needs flags."""

import math

import numpy as np

from dronedet_core.data.dataset import Dataset
from dronedet_core.data.images import is_colourful
from dronedet_core.errors import InputError
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.training.frame_store import sample_pixels
from dronedet_core.training.recipes import Recipe

SMALLEST_CROP, LARGEST_CROP = 128, 256


def fit_to_data(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, Preprocessing]:
    """Shrink large objects to about 64 px while small ones keep 10; a crop holds two large ones."""
    boxes = np.concatenate([frame.objects.boxes for frame in dataset.frames])
    if not len(boxes):
        raise InputError(f"{dataset.name} has no boxes to learn from.")
    colourful = [is_colourful(pixels) for pixels in sample_pixels(dataset, 32)]
    sizes = np.array([(f.width, f.height) for f in dataset.frames if not f.problem])
    width, height = (round(side) for side in np.median(sizes, axis=0))
    seen = Preprocessing(grey=not any(colourful), frame_size=(width, height))
    if recipe.augmentation == "salience":
        size = recipe.size or int(np.clip(32 * round(np.median(sizes.min(1)) / 32), 64, 800))
        changes = {"size": size, "keep_shape": True, "imagenet_statistics": True}
        return recipe.changed({"size": size}), seen.changed(changes)
    if recipe.augmentation != "crops":
        recipe = recipe.changed({"size": recipe.size or 640})
        return recipe, seen.changed({"size": recipe.size})

    small, large = np.percentile((boxes[:, 2:] - boxes[:, :2]).max(1), [5, 95])
    wanted = min(1.0, max(64 / large, 10 / small), LARGEST_CROP / large)
    scale = recipe.scale or max(0.01, round(2 ** (round(2 * math.log2(wanted)) / 2), 2))
    side = int(np.clip(32 * round(2 * large * scale / 32), SMALLEST_CROP, LARGEST_CROP))
    recipe = recipe.changed({"scale": scale, "size": recipe.size or side})
    return recipe, seen.changed({"scale": scale})
