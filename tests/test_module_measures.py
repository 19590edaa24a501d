"""Each module's own measure, on cases worked by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from dronedet_core import Detector
from dronedet_core.analysis.module_measures import keeps_a_token, recall_measures, token_measures
from dronedet_core.analysis.pool import Pool
from dronedet_core.data.dataset import Category, Frame, Objects
from dronedet_core.data.simulated import as_frame
from dronedet_core.data.simulator import simulate_still
from dronedet_core.inference.trace import CellMap, Stage

CLASSES = (Category(id=1, name="person"), Category(id=2, name="car"))


def test_recall_counts_only_as_many_detections_as_there_are_objects():
    pair, middling, large = [[0, 0, 10, 10], [10, 0, 20, 10]], [50, 50, 70, 70], [100, 0, 150, 50]
    objects = Objects.of([*pair, middling, large], [0, 0, 0, 1])
    boxes = np.array([pair[0], large, [0, 90, 9, 99], middling, pair[1]], np.float32)
    scores = np.array([[0.9, 0], [0.8, 0], [0.7, 0], [0.6, 0], [0.5, 0]], np.float32)
    found = Stage(boxes, scores, (200, 200), CLASSES).detections(0.1)
    pool = Pool.of([found], [Frame(1, "a", 200, 200, None, objects)], CLASSES, by_class=False)
    assert recall_measures(pool) == {
        "recall_under_16": 0.5,
        "recall_16_to_32": 1,
        "recall_over_32": 1,
        "recall_touching": 0.5,
        "class_confusion": pytest.approx(1 / 3),
    }


def test_an_object_keeps_a_token_only_within_the_budget():
    tokens = SimpleNamespace(
        salience=[CellMap("P2", np.zeros((10, 10)), (4, 4))],
        points=np.array([[2, 2], [38, 38], [22, 22]], float),
        tiles=np.zeros(3, int),
    )
    between_centres = [22.5, 22.5, 23.5, 23.5]
    objects = Objects.of([[0, 0, 8, 8], between_centres, [10, 30, 16, 36]], [0, 0, 0])
    assert keeps_a_token(tokens, objects, [3, 2]).tolist() == [[1, 1, 0], [1, 0, 0]]


def test_a_trained_filter_keeps_far_more_objects_than_chance_would():
    frame = as_frame(simulate_still(3))
    tokens = Detector.load("gm-detr-nano-sky").trace(frame.read()).filtered
    shares = list(token_measures([(tokens, frame.objects)]).values())
    assert shares == sorted(shares, reverse=True) and shares[-1] > 0.5
