"""The batch for each step. It depends on the seed and the step alone, never on what came before."""

import itertools
import multiprocessing
import os
from collections.abc import Generator

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.utils.data import DataLoader

from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.preprocessing import Preprocessing, padded
from dronedet_core.training.augmentation import (
    MOST_ZOOM,
    Example,
    mosaic,
    random_crop,
    rt_detr_view,
    salience_view,
    whole_frame,
)
from dronedet_core.training.frame_store import FrameStore, Reader
from dronedet_core.training.recipes import Recipe
from dronedet_core.training.stopping import leave_stopping_to_the_loop
from dronedet_core.training.targets import Targets
from dronedet_core.training.team import ALONE, Team

Batch = tuple[Tensor, Targets]

STAND_INS = 30  # frames to try in place of one that cannot be read
_VIEWS = {
    "rt-detr": rt_detr_view,
    "salience": salience_view,
    "crops": random_crop,
    "none": whole_frame,
}


class Batches(torch.utils.data.Dataset[Batch]):
    """This process's share of each batch. An epoch takes one example from every frame."""

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        preprocessing: Preprocessing,
        seed: int,
        team: Team = ALONE,
    ) -> None:
        self.dataset, self.frames = dataset, dataset.frames
        self.recipe, self.preprocessing, self.seed, self.team = recipe, preprocessing, seed, team
        # Workers would only take cores from a model on a CPU, or from the other runs of a study.
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        crowded = team.device.type == "cpu" or multiprocessing.parent_process() is not None
        self.workers = 0 if crowded else min(8, cores // 2)
        self.reader = Reader(dataset)
        self._store = FrameStore(self.reader, preprocessing.grey, max(1, self.workers))
        self._orders: LRUCache[int, np.ndarray] = LRUCache(2)

    def starting_at(self, step: int) -> Generator[Batch, None, None]:
        yield from DataLoader(
            self,
            batch_size=None,
            sampler=itertools.count(step),
            num_workers=self.workers,
            worker_init_fn=leave_stopping_to_the_loop,
        )

    def __getitem__(self, step: int) -> Batch:
        recipe, random = self.recipe, np.random.default_rng([self.seed, 0, step])
        side, count = recipe.size, recipe.batch_size
        assert side is not None, "fit the recipe to the data first"
        if recipe.augmentation == "rt-detr":  # 480 to 800 for an input of 640
            side += 32 * int(random.integers(-(side // 128), side // 128 + 1))
        seeds = random.integers(2**63, size=count).tolist()
        joins = recipe.augmentation == "crops" and count % 4 == 0
        group = 4 if joins and random.random() < recipe.mosaic_share else 1

        examples = []
        with torch.random.fork_rng(devices=[]):
            for image in self.team.share(count // group):
                places = range(image * group, (image + 1) * group)
                views = [self._view(step * count + place, seeds[place], side) for place in places]
                examples.append(mosaic(views) if group == 4 else views[0])
        if not examples:  # there are more processes than images
            return torch.zeros(0, 3, 0, 0), Targets.from_rows(torch.zeros(0, 0))
        images, boxes, labels = zip(*examples, strict=True)
        height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
        inputs = [padded(self.preprocessing.normalise(image), width, height) for image in images]
        return torch.stack(inputs), Targets.of(boxes, labels)

    def _view(self, position: int, seed: int, side: int) -> Example:
        torch.default_generator.manual_seed(seed)
        index, prepare = self._frame_at(position), self.preprocessing
        for _ in range(STAND_INS):
            reduction = self._reduction(index)
            if found := self._store.get(index, reduction):
                if self.recipe.augmentation == "crops":
                    prepare = prepare.model_copy(update={"scale": prepare.scale * reduction})
                return _VIEWS[self.recipe.augmentation](*found, side, prepare)
            index = int(torch.randint(len(self.frames), ()))
        raise InputError(f"Most images of {self.dataset.name} can no longer be read.")

    def _reduction(self, index: int) -> int:
        """How many times a frame can shrink and still give its closest view every pixel."""
        frame, prepare = self.frames[index], self.preprocessing
        scale = prepare.scale
        if prepare.size:
            scale = prepare.size / max(1, min(frame.width, frame.height))
        return max(1, int(1 / (scale * MOST_ZOOM)))

    def _frame_at(self, position: int) -> int:
        epoch, place = divmod(position, len(self.frames))
        if epoch not in self._orders:
            random = np.random.default_rng([self.seed, 1, epoch])
            self._orders[epoch] = random.permutation(len(self.frames))
        return int(self._orders[epoch][place])
