"""Small labelled pictures that tests write for themselves."""

import json

import numpy as np
from PIL import Image


def spots(seed, width=96, height=64, count=3):
    """Bright rectangles, well apart, on a noisy background. Returns pixels and xyxy boxes."""
    random = np.random.default_rng(seed)
    pixels = random.normal(60, 4, (height, width))
    boxes = []
    for cell in random.choice((width // 32) * (height // 32), count, replace=False):
        row, column = divmod(cell, width // 32)
        x, y = np.array([column, row]) * 32 + random.integers(2, 16, 2)
        right, bottom = np.array([x, y]) + random.integers(8, 15, 2)
        pixels[y:bottom, x:right] = 220
        boxes.append([x, y, right, bottom])
    return pixels.astype(np.uint8), np.array(boxes, float).reshape(-1, 4)


def write_coco(folder, frames=8, name="train.json", categories=((7, "spot"),), first_seed=0):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for seed in range(first_seed, first_seed + frames):
        pixels, boxes = spots(seed)
        Image.fromarray(pixels).save(folder / f"images/{seed}.png")
        images.append({"id": seed, "file_name": f"images/{seed}.png", "width": 96, "height": 64})
        for index, (x, y, right, bottom) in enumerate(boxes.tolist()):
            bbox = [x, y, right - x, bottom - y]
            category = categories[index % len(categories)][0]
            row = {"id": len(annotations) + 1, "image_id": seed, "category_id": category}
            annotations.append(row | {"bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": 0})
    listed = [{"id": id, "name": label} for id, label in categories]
    labels = {"images": images, "annotations": annotations, "categories": listed}
    (folder / name).write_text(json.dumps(labels))
    return folder / name
