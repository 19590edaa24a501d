"""Simulated scenes as a data set, in memory or on disk."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from dronedet_core.data.dataset import Category, Dataset, Frame, Objects, to_xywh
from dronedet_core.data.image_files import save_image
from dronedet_core.data.images import read_image
from dronedet_core.data.simulator import (
    FRAMES_PER_SECOND,
    SceneSettings,
    SimulatedFrame,
    simulate_still,
)
from dronedet_core.data.video_writer import video_writer
from dronedet_core.errors import InputError
from dronedet_core.files import replacing

CLASSES = (Category(id=1, name="drone"),)
SIMULATED = "Simulated by dronedet"  # the comment in each file, so that pictures of it can say so


def as_frame(scene: SimulatedFrame, number: int = 1) -> Frame:
    height, width = scene.pixels.shape
    objects = Objects.of(scene.boxes, np.zeros(len(scene.boxes)))
    name = f"{number:06}-{scene.scene}-{scene.background}.png"
    return Frame(number, name, width, height, partial(read_image, scene.pixels), objects)


def simulate_stills(seed: int, frames: int, settings: SceneSettings) -> Iterator[SimulatedFrame]:
    """Unrelated stills. Those of neighbouring seeds do not overlap, so they can serve as splits."""
    return (simulate_still((seed << 32) + number, settings) for number in range(frames))


def simulated_dataset(scenes: Iterable[SimulatedFrame]) -> Dataset:
    frames = tuple(as_frame(scene, number) for number, scene in enumerate(scenes, 1))
    return Dataset("simulated scenes", CLASSES, frames, simulated=True, format="simulator")


def write_scenes(scenes: Iterable[SimulatedFrame], out: Path, clip: bool) -> None:
    """Write images/*.png and labels.json (COCO), and for a clip also clip.mp4."""
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose another folder.")
    (out / "images").mkdir(parents=True)
    images, annotations = [], []
    with ExitStack() as stack:
        add_to_clip = (
            stack.enter_context(video_writer(out / "clip.mp4", FRAMES_PER_SECOND, SIMULATED))
            if clip
            else None
        )
        for number, scene in enumerate(scenes, 1):
            frame = as_frame(scene, number)
            name = f"images/{frame.name}"
            save_image(Image.fromarray(scene.pixels), out / name, SIMULATED)
            if add_to_clip:
                add_to_clip(frame.read())
            images.append(
                {"id": number, "file_name": name, "width": frame.width, "height": frame.height}
            )
            boxes = to_xywh(frame.objects.boxes).round(2).tolist()
            for bbox, track in zip(boxes, scene.track_ids.tolist(), strict=True):
                annotations.append(
                    {"image_id": number, "bbox": bbox, "area": bbox[2] * bbox[3], "track_id": track}
                )
    labels = {
        "info": {"description": "Simulated infrared scenes, made by dronedet", "simulated": True},
        "images": images,
        "annotations": [
            {"id": number, "category_id": CLASSES[0].id, "iscrowd": 0} | row
            for number, row in enumerate(annotations, 1)
        ],
        "categories": [category.model_dump() for category in CLASSES],
    }
    with replacing(out / "labels.json") as scratch:
        scratch.write_text(json.dumps(labels))
