"""Write small data sets in each format, and read back what matters of them."""

import json

import numpy as np
from PIL import Image

from dronedet_core.data.sources import open_splits
from dronedet_core.data.video_writer import video_writer

YOLO_ROW = "0 0.25 0.5 0.1 0.2\n"  # (20, 20, 30, 30) in a 100×50 image
BOX = [20, 20, 30, 30]


def write(root, files):
    """Text, JSON, an image of a (width, height), or a 100×50 image for None."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, tuple):
            Image.new("L", content or (100, 50), 90).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            path.write_bytes(text.encode())
    return root


def write_video(path, frames):
    """Frame n, from 1, is 64×48 and has the grey 10 n."""
    with video_writer(path, 25) as append:
        for number in range(1, frames + 1):
            append(np.full((48, 64, 1), 10 * number, np.uint8))


def coco(names, categories=((1, "drone"),), category=1):
    """One BOX in each image."""
    return {
        "images": [
            {"id": n, "file_name": name, "width": 100, "height": 50} for n, name in enumerate(names)
        ],
        "annotations": [
            {"id": n, "image_id": n, "category_id": category, "bbox": [20, 20, 10, 10]}
            for n in range(len(names))
        ],
        "categories": [{"id": id, "name": name} for id, name in categories],
    }


def voc(*objects, head=""):
    return f"<annotation>{head}{''.join(f'<object>{o}</object>' for o in objects)}</annotation>"


def bndbox(name="drone", box=BOX, extra=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    return (
        f"<name>{name}</name>{extra}<bndbox>{''.join(f'<{t}>{v}</{t}>' for t, v in tags)}</bndbox>"
    )


def boxes(frame):
    return frame.objects.boxes.round(6).tolist()


def names(dataset, objects):
    return [dataset.classes[label].name for label in objects.labels]


def noted(dataset, words):
    return sum(note.count for note in dataset.notes if words in note.what)


def counts(path):
    """Each split's images and scored boxes."""
    return {
        split: (len(own.frames), sum(len(frame.objects) for frame in own.frames))
        for split, own in open_splits(path).items()
    }
