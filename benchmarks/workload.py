"""What the sections of speed.py work on: frames at several sizes, and detectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from dronedet_core import Detector
from dronedet_core.data.dataset import Dataset, to_xywh
from dronedet_core.data.simulated import simulate_stills, simulated_dataset
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.data.sources import open_dataset
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_core.inference.tiling import Size
from dronedet_core.models.presets import PRESETS

DISTINCT_FRAMES = 4
FAST = "fast-detr"


@dataclass(frozen=True)
class Workload:
    folder: Path  # for scratch files
    data: Path | None
    peer: Path
    rounds: int
    tiny: bool  # enough to see that the benchmarks run, and no more
    checkpoints: Sequence[str] = ()  # to time beside the small presets

    def small_detectors(self) -> list[Detector]:
        own = [Detector.load(checkpoint, "cpu") for checkpoint in self.checkpoints]
        for each in own:
            each.name = f"{each.header.preset}, {each.name}, at {each.header.preprocessing.scale:g}"
        return [*map(detector_for, self.presets(nano_only=True)), *own]

    def size(self, width: int = 640, height: int = 512) -> Size:
        return (width // 160 * 32, height // 160 * 32) if self.tiny else (width, height)

    def count(self, frames: int) -> int:
        return max(1, frames // 10) if self.tiny else frames

    def presets(self, nano_only: bool = False) -> list[str]:
        names = [name for name, config in PRESETS.items() if config.any_size or not nano_only]
        return [name for name in names if name.startswith(("rt-", FAST)) or not self.tiny]

    def labels(self, size: Size, count: int = DISTINCT_FRAMES) -> Path:
        """A COCO file of `count` frames, resized to `size`, as PNG files in images/ beside it."""
        path = self.folder / f"{size[0]}x{size[1]}-{count}" / "labels.json"
        if path.exists():
            return path
        (path.parent / "images").mkdir(parents=True)
        frames, images, objects = self._source().frames, [], []
        for number in range(count):
            frame, name = frames[number % len(frames)], f"images/{number}.png"
            if number < len(frames):
                picture = Image.fromarray(frame.read().squeeze())
                picture.resize(size, Image.Resampling.BILINEAR).save(path.parent / name)
            else:
                (path.parent / name).hardlink_to(path.parent / f"images/{number % len(frames)}.png")
            images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
            scale = np.tile(np.divide(size, (frame.width, frame.height)), 2)
            objects += [
                {"image_id": number, "bbox": box, "area": box[2] * box[3]}
                for box in to_xywh(frame.objects.boxes * scale).tolist()
            ]
        annotations = [
            {"id": id, "category_id": 1, "iscrowd": 0} | fields
            for id, fields in enumerate(objects, 1)
        ]
        categories = [{"id": 1, "name": "drone"}]
        path.write_text(
            json.dumps({"images": images, "annotations": annotations, "categories": categories})
        )
        return path

    def images(self, size: Size, count: int = DISTINCT_FRAMES) -> Path:
        return self.labels(size, count).with_name("images")

    def frame(self, size: Size) -> Path:
        return self.images(size) / "0.png"

    def _source(self) -> Dataset:
        if self.data:
            return open_dataset(self.data).spread(DISTINCT_FRAMES)
        settings = SceneSettings(width=640, height=512)
        return simulated_dataset(simulate_stills(0, DISTINCT_FRAMES, settings))


def detector_for(preset: str) -> Detector:
    """With its shipped weights if it has any, since their input scale is part of their speed."""
    if f"{preset}-sky" in shipped_weights():
        return Detector.load(f"{preset}-sky", "cpu")
    detector = Detector.create(preset, ["drone"], "cpu")
    detector.name += ", untrained"
    return detector


def worded(size: Size) -> str:
    return f"{size[0]}×{size[1]}"
