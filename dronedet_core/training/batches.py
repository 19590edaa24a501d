"""The batch for each step. It depends on the seed and the step alone, never on what came before."""

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from dronedet_core.data.dataset import Dataset
from dronedet_core.data.images import Pixels
from dronedet_core.inference.preprocessing import Preprocessing, padded
from dronedet_core.training.augmentation import (
    mosaic,
    random_crop,
    rt_detr_view,
    salience_view,
    whole_frame,
)
from dronedet_core.training.recipes import Recipe
from dronedet_core.training.targets import Targets

CACHE_BYTES = 2**30  # decoding a frame costs far more than cropping it
_VIEWS = {
    "rt-detr": rt_detr_view,
    "salience": salience_view,
    "crops": random_crop,
    "none": whole_frame,
}


class Batches(torch.utils.data.Dataset[tuple[Tensor, Targets]]):
    """An epoch takes one example from every frame, in an order of its own."""

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        preprocessing: Preprocessing,
        seed: int,
        workers: int = 0,
    ) -> None:
        self.frames = dataset.frames
        self.recipe = recipe
        self.preprocessing = preprocessing
        self.seed = seed
        self.workers = workers  # processes that will each hold a copy of this
        self._pixels: LRUCache[int, Pixels] = LRUCache(CACHE_BYTES // max(1, workers), _byte_count)
        self._orders: LRUCache[int, np.ndarray] = LRUCache(2)

    def __getitem__(self, step: int) -> tuple[Tensor, Targets]:
        recipe, view = self.recipe, _VIEWS[self.recipe.augmentation]
        random = np.random.default_rng([self.seed, 0, step])
        side = recipe.size
        assert side is not None, "fit the recipe to the data first"
        if recipe.augmentation == "rt-detr":  # 480 to 800 for an input of 640
            side += 32 * int(random.integers(-(side // 128), side // 128 + 1))

        examples = []
        with torch.random.fork_rng(devices=[]):
            for position in range(step * recipe.batch_size, (step + 1) * recipe.batch_size):
                index = self._frame_at(position)
                torch.default_generator.manual_seed(int(random.integers(2**63)))
                objects = self.frames[index].objects
                examples.append(view(self._read(index), objects, side, self.preprocessing))
        if (
            recipe.augmentation == "crops"
            and len(examples) % 4 == 0
            and random.random() < recipe.mosaic_share
        ):
            examples = [mosaic(examples[at : at + 4]) for at in range(0, len(examples), 4)]
        images, boxes, labels = zip(*examples, strict=True)
        height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
        if len(images) == 1:  # BatchNorm needs two cells, even at stride 64
            width = max(width, 96)
        inputs = [padded(self.preprocessing.normalise(image), width, height) for image in images]
        return torch.stack(inputs), Targets.of(boxes, labels)

    def _frame_at(self, position: int) -> int:
        epoch, place = divmod(position, len(self.frames))
        if epoch not in self._orders:
            random = np.random.default_rng([self.seed, 1, epoch])
            self._orders[epoch] = random.permutation(len(self.frames))
        return int(self._orders[epoch][place])

    def _read(self, index: int) -> Pixels:
        if index not in self._pixels:
            self._pixels[index] = self.frames[index].read()
        return self._pixels[index]


def _byte_count(pixels: Pixels) -> int:
    return pixels.nbytes
