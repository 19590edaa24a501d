import pickle

import numpy as np
import pytest
import torch
from scenes import spots, write_coco

from dronedet_core.boxes import to_xyxy
from dronedet_core.data.dataset import Category, Dataset, Frame, Objects
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.training.batches import Batches
from dronedet_core.training.fit_to_data import fit_to_data
from dronedet_core.training.recipes import RECIPES


def batches(tmp_path, recipe, seed=0, **changes):
    dataset = open_dataset(write_coco(tmp_path))
    return Batches(dataset, *fit_to_data(RECIPES[recipe].changed(changes), dataset), seed)


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("crop", {}),
        ("crop", {"size": 64, "scale": 1.5, "mosaic_share": 1}),
        ("rt-detr", {"size": 256}),
        ("gm-detr", {"size": 160}),
        ("rt-detr", {"size": 128, "augmentation": "none"}),
    ],
)
def test_boxes_stay_on_their_objects(tmp_path, recipe, changes):
    source, checked = batches(tmp_path, recipe, batch_size=4, **changes), 0
    for step in range(10):
        images, targets = source[step]
        for image, boxes, present in zip(images, targets.boxes, targets.present, strict=True):
            background = image[0][image[0] != 0].median()  # without the zoom-out's fill
            for left, top, right, bottom in to_xyxy(boxes[present]).round().int().tolist():
                inner = image[0, top + 1 : bottom - 1, left + 1 : right - 1]  # edges are blurred
                assert (inner > background + 0.1).all()
                checked += inner.numel() > 0
    assert checked > 30


def test_a_batch_depends_on_its_seed_and_step_alone(tmp_path):
    first, second, other = (batches(tmp_path, "crop", seed) for seed in (0, 0, 1))
    state = torch.get_rng_state()
    earlier = first[2][0]
    assert torch.equal(first[3][0], second[3][0])
    assert not torch.equal(first[3][0], earlier)
    assert not torch.equal(first[3][0], other[3][0])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_worker_process_gets_the_same_batches(tmp_path):
    source = batches(tmp_path, "crop")
    assert torch.equal(pickle.loads(pickle.dumps(source))[1][0], source[1][0])
    (from_worker,) = torch.utils.data.DataLoader(source, None, sampler=[1], num_workers=1)
    assert torch.equal(from_worker[0], source[1][0])
    assert from_worker[1].divisor == source[1][1].divisor


def test_an_epoch_shows_each_frame_once(tmp_path):
    source = batches(tmp_path, "rt-detr", size=64, batch_size=4, augmentation="none")
    epochs = [torch.cat([source[step][0] for step in pair]) for pair in ((0, 1), (2, 3))]
    assert len(epochs[0].unique(dim=0)) == 8
    assert torch.equal(epochs[0].unique(dim=0), epochs[1].unique(dim=0))
    assert not torch.equal(*epochs)


def test_paper_batches_range_from_480_to_800(tmp_path):
    source = batches(tmp_path, "rt-detr", batch_size=1)
    assert {source[step][0].shape[-1] for step in range(60)} == set(range(480, 801, 32))


@pytest.mark.parametrize(
    ("sides", "scale", "crop"), [((4, 25), 1, 128), ((8, 100), 1, 192), ((150, 500), 0.12, 128)]
)
def test_crop_and_scale_follow_the_sizes_of_the_boxes(sides, scale, crop):
    objects = Objects.of([[0, 0, side, side] for side in sides * 20], [0] * 40)
    colour = np.dstack([spots(0)[0]] * 3) // np.uint8([1, 2, 4])
    frame = Frame(0, "a.png", 999, 999, lambda: colour, objects)
    dataset = Dataset("sizes", (Category(id=1, name="thing"),), (frame,))
    recipe, preprocessing = fit_to_data(RECIPES["crop"], dataset)
    assert recipe.size == crop
    assert preprocessing == Preprocessing(scale=scale, grey=False, frame_size=(999, 999))
