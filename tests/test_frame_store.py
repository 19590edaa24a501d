import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import write_coco
from torchvision.ops import box_iou

from dronedet_core.boxes import to_xyxy
from dronedet_core.data.dataset import Category, Dataset, Frame, Objects
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.training.batches import Batches
from dronedet_core.training.fit_to_data import fit_to_data
from dronedet_core.training.frame_store import FrameStore, Reader, without_unlabelled
from dronedet_core.training.loop import train
from dronedet_core.training.recipes import RECIPES


def set_of(*frames):
    return Dataset("things", (Category(id=1, name="thing"),), frames)


def batches(dataset, recipe="crop", **changes):
    return Batches(dataset, *fit_to_data(RECIPES[recipe].changed(changes), dataset), seed=0)


def test_30000_frames_hold_no_more_pixels_than_3000():
    def held(count):
        alive = weakref.WeakValueDictionary()

        def read():
            pixels = np.zeros((4, 4, 1), np.uint8)
            return alive.setdefault(id(pixels), pixels)

        store = FrameStore(Reader(set_of(*[Frame(0, "a", 4, 4, read, Objects.of())] * count)), True)
        for index in range(count):
            store.get(index, 1)
        return len(alive)

    assert 1000 < held(30_000) == held(3_000) < 3_000


def test_the_stand_in_for_a_lost_image_does_not_depend_on_when_it_was_missed(tmp_path):
    dataset = open_dataset(write_coco(tmp_path))
    whole, early, late = (batches(dataset) for _ in range(3))
    before = whole[5][0]
    (tmp_path / "images/3.png").unlink()
    early[0]
    assert torch.equal(early[5][0], late[5][0])
    assert not torch.equal(late[5][0], before)


def test_images_that_vanish_together_stop_the_run(tmp_path):
    source = batches(open_dataset(write_coco(tmp_path)))
    for number in range(6):
        (tmp_path / f"images/{number}.png").unlink()
    with pytest.raises(InputError, match="Most images"):
        source[0]


def test_unlabelled_objects_are_painted_out_and_labelled_ones_kept():
    pixels = np.full((64, 64, 1), 50, np.uint8)
    pixels[8:16, 8:16] = 200  # labelled, inside the ignore region
    expected = pixels.copy()
    pixels[20:26, 20:26] = pixels[50:54, 60:64] = 250
    frame = Frame(0, "a", 64, 64, lambda: pixels, Objects.of([[8, 8, 16, 16]], [0]))
    marked = replace(
        frame,
        ignored=np.array([[-3, 0, 30.5, 30], [70, 70, 80, 80]]),
        crowds=Objects.of([[60, 50, 64, 54]], [0]),
    )
    assert np.array_equal(without_unlabelled(pixels, marked), expected)
    assert pixels.max() == 250, "the source is left alone"
    seen = [
        batches(set_of(each), "rt-detr", augmentation="none", size=64)[0][0].max()
        for each in (frame, marked)
    ]
    assert seen == pytest.approx([250 / 255, 200 / 255])


def photograph(seed):
    """A red thing of 200 to 1,500 px on green, which differ in colour and not in brightness."""
    random = np.random.default_rng(seed)
    width, height = [(4000, 3000), (1600, 2400), (1280, 960)][seed % 3]
    size = (random.uniform(0.22, 0.5, 2) * min(width, height)).astype(int)
    left, top = (random.random(2) * ([width, height] - size)).astype(int)
    right, bottom = left + size[0], top + size[1]

    def read():
        pixels = np.tile(np.uint8([20, 135, 60]), (1, width, 1)).repeat(height, 0)
        pixels[top:bottom, left:right] = (220, 35, 50)
        return pixels

    objects = Objects.of([[left, top, right, bottom]], [0])
    return Frame(seed, f"{seed}.jpg", width, height, read, objects)


@pytest.mark.parametrize(("recipe", "changes"), [("crop", {}), ("rt-detr", {"size": 256})])
def test_boxes_stay_on_their_objects_in_photographs_that_are_kept_small(recipe, changes):
    source = batches(set_of(*map(photograph, range(3))), recipe, batch_size=12, **changes)
    images, targets = source[0]
    assert targets.present.sum() > 6
    for image, boxes, present in zip(images, targets.boxes, targets.present, strict=True):
        for left, top, right, bottom in to_xyxy(boxes[present]).round().int().tolist():
            inner = image[:, top + 1 : bottom - 1, left + 1 : right - 1].flatten(1)
            assert (inner - inner[:, :1]).abs().max() < 0.1
            assert recipe != "crop" or (inner[0] > inner[1]).all()
    assert max(pixels.nbytes for pixels in source._store._cache.values()) < 1e6


def test_large_objects_in_colour_photographs_are_learned_with_no_settings(tmp_path):
    detector = train(set_of(*map(photograph, range(18))), tmp_path, "rt-detr-nano", steps=80)
    assert detector.header.preprocessing.frame_size == (1600, 2400)
    overlaps = []
    for frame in map(photograph, range(100, 106)):
        best = torch.tensor(detector.predict(frame.read(), 0).boxes[:1])
        overlaps.append(box_iou(best.double(), torch.tensor(frame.objects.boxes)).item())
    assert sorted(overlaps)[1] > 0.5
