"""Labels and detections with no pixels behind them, for tests of scoring."""

import numpy as np

from dronedet_core.data.dataset import Category, Dataset, Frame, Objects
from dronedet_core.inference.detections import Detections


def classes(*names):
    return tuple(Category(id=id, name=name) for id, name in enumerate(names))


def squares(*sides):
    return [[100 * at, 0, 100 * at + side, side] for at, side in enumerate(sides)]


def frame(boxes, labels=0, crowds=(), ignored=(), id=0, **more):
    objects = Objects.of(boxes, np.broadcast_to(labels, len(boxes)))
    crowds, ignored = Objects.of(crowds, [0] * len(crowds)), Objects.of(ignored).boxes
    return Frame(id, f"{id}.png", 999, 999, None, objects, crowds, ignored=ignored, **more)


def dataset_of(frames, names=("drone",)):
    return Dataset("made up", classes(*names), tuple(frames))


def truth(boxes, names=("drone",), **more):
    return dataset_of([frame(boxes, **more)], names)


def found(boxes, scores=0.9, names=("drone",), labels=0):
    boxes = np.array(boxes, float).reshape(-1, 4)
    scores, labels = (np.broadcast_to(each, len(boxes)) for each in (scores, labels))
    return Detections(boxes, scores, labels.astype(int), np.arange(len(boxes)), classes(*names))


def jumble(seed, frames=5, most=8, ties=True, crowds=True):
    """Crowded frames of three classes. With `ties`, scores, overlaps and bin edges coincide."""
    random, names = np.random.default_rng(seed), ("a", "b", "c")

    def boxes(count, larger=1):
        corner = random.integers(0, 12, (count, 2)) * 4
        sides = random.choice([4, 8, 9, 16, 32, 40, 96, 120], (count, 1)) * larger
        return np.hstack([corner, corner + sides]).astype(float)

    made, detections = [], []
    for id in random.permutation(frames).tolist():
        count, crowd_count = random.integers(0, most + 1), random.integers(0, 3) * crowds
        objects = Objects.of(boxes(count), random.integers(0, 3, count))
        crowd = Objects.of(boxes(crowd_count, 2), random.integers(0, 3, crowd_count))
        made.append(Frame(id, f"{id}.png", 999, 999, None, objects, crowd))
        copied = random.integers(0, count or 1, random.integers(0, 2 * count + 1))
        guesses = np.vstack([objects.boxes[copied], boxes(random.integers(0, 4))])
        labels = random.integers(0, 3, len(guesses))
        labels[: len(copied)] = np.where(copied % 4, objects.labels[copied], labels[: len(copied)])
        if ties:
            guesses += random.integers(-1, 2, guesses.shape)
            scores = random.integers(1, 6, len(guesses)) / 5
        else:
            guesses += random.uniform(-1.9, 1.9, guesses.shape)
            scores = random.uniform(0.01, 1, len(guesses))
        detections.append(found(guesses, scores, names, labels))
    return detections, dataset_of(made, names)
