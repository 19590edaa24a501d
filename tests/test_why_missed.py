import pickle
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dronedet_core import Detector
from dronedet_core.analysis.evidence import Evidence, Verdict
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.why_missed import explain, why_missed, why_missed_spot
from dronedet_core.data.dataset import Category, Frame, Objects
from dronedet_core.data.images import read_image
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.errors import InputError
from dronedet_core.inference.trace import CellMap, Stage

DRONE, BIRD = KINDS = (Category(id=1, name="drone"), Category(id=2, name="bird"))
TARGET, BESIDE, FAR = [20, 20, 30, 30], [32, 20, 42, 30], [80, 80, 90, 90]
SIZE = (128, 128)
load = cache(Detector.load)


@cache
def blank_trace():
    pixels = np.full(SIZE, 50, np.uint8)
    pixels[20:30, 20:30] = 57
    return load("rt-detr-nano-sky").trace(pixels)


def trace_of(*queries, tokens=None):
    """Each query is (proposed box, final box, score, label); it starts in its proposal's middle."""
    first, last, scores, labels = map(np.array, zip((FAR, FAR, 0.01, 0), *queries, strict=True))
    chances = np.float32(np.eye(2)[labels] * scores[:, None])
    proposals, final = (Stage(np.float32(b), chances, SIZE, KINDS) for b in (first, last))
    trace = blank_trace()
    return replace(
        trace,
        detections=final.detections(0.99),  # not the threshold that is asked about
        token_scores=[CellMap("P2", np.zeros((32, 32)) if tokens is None else tokens, (4, 4))],
        query_points=(first[:, :2] + first[:, 2:]) / 2,
        proposals=proposals,
        layers=[replace(trace.layers[0], result=final)],
    )


def frame_of(boxes, labels=None, pixels=None):
    objects = Objects.of(boxes, [0] * len(boxes) if labels is None else labels)
    width, height = SIZE if pixels is None else pixels.shape[1::-1]
    return Frame(1, "a.png", width, height, partial(read_image, pixels), objects)


LOOSE = [16, 16, 34, 34]


@pytest.mark.parametrize(
    ("queries", "rule", "verdict", "query", "words"),
    [
        ([], "iou", Verdict.NO_QUERY, None, "None of the 1 queries"),
        ([(BESIDE, BESIDE, 0.9, 0)], "iou", Verdict.NO_QUERY, None, "started on it"),
        ([([-50, -50, 100, 100],) * 2 + (0.1, 0)], "iou", Verdict.NO_QUERY, None, ""),
        ([(TARGET, [20, 60, 30, 70], 0.9, 0)], "iou", Verdict.DRIFTED, 1, "40 px away"),
        ([(TARGET, [-20, 20, -10, 30], 0.9, 0)], "centre", Verdict.DRIFTED, 1, "40 px away"),
        ([(TARGET, BESIDE, 0.9, 0)], "iou", Verdict.NEIGHBOUR, 1, "neighbour"),
        (
            [(TARGET, LOOSE, 0.9, 0)],
            "iou",
            Verdict.BOX,
            1,
            "18×18 px, 0 px off) has an IoU of 0.31",
        ),
        ([(TARGET, LOOSE, 0.2, 1)], "iou", Verdict.BOX, 1, "under the threshold too"),
        ([(TARGET, LOOSE, 0.9, 0)], "centre", Verdict.FOUND, 1, "0.90"),
        ([(TARGET, [14, 20, 24, 30], 0.9, 0)], "centre", Verdict.BOX, 1, "centre outside"),
        ([(TARGET, TARGET, 0.9, 1)], "iou", Verdict.CLASS, 1, "bird (0.90), not drone"),
        ([(TARGET, TARGET, 0.2, 1)], "iou", Verdict.CLASS, 1, ""),
        ([(TARGET, TARGET, 0.499, 0)], "iou", Verdict.THRESHOLD, 1, "0.499, under"),
        ([(TARGET, TARGET, 0.5, 0)], "iou", Verdict.FOUND, 1, ""),
        ([(FAR, TARGET, 0.9, 0)], "iou", Verdict.FOUND, 1, ""),
        # The query that speaks for the object is its strongest, unless another found it.
        ([(TARGET, TARGET, 0.02, 0), (TARGET, LOOSE, 0.8, 0)], "iou", Verdict.BOX, 2, ""),
        ([(TARGET, TARGET, 0.4, 0), (TARGET, LOOSE, 0.1, 0)], "iou", Verdict.THRESHOLD, 1, ""),
        ([(TARGET, TARGET, 0.4, 0), (TARGET, BESIDE, 0.9, 0)], "iou", Verdict.THRESHOLD, 1, ""),
        ([(TARGET, LOOSE, 0.01, 0), (TARGET, BESIDE, 0.9, 0)], "iou", Verdict.NEIGHBOUR, 2, ""),
        ([(TARGET, TARGET, 0.6, 0), (TARGET, TARGET, 0.9, 1)], "iou", Verdict.FOUND, 1, "0.60"),
    ],
)
def test_each_cause_is_named(queries, rule, verdict, query, words):
    why = why_missed(trace_of(*queries), frame_of([TARGET, BESIDE]), KINDS, 0, 0.5, rule)
    assert (why.verdict, why.query) == (verdict, query)
    assert words in why.sentence
    if query:
        assert [list(step.box) for step in why.steps] == list(queries[query - 1][:2])


def test_one_box_for_two_objects_goes_to_one():
    twin = [22, 20, 32, 30]
    evidence = Evidence.of(trace_of((twin, twin, 0.9, 0)), frame_of([TARGET, twin]), KINDS)
    assert evidence.verdicts(0.5) == [Verdict.NEIGHBOUR, Verdict.FOUND]


def test_classes_go_by_name():
    trace, kite = trace_of((TARGET, TARGET, 0.9, 0)), Category(id=3, name="kite")
    assert why_missed(trace, frame_of([TARGET], [1]), (BIRD, DRONE), 0, 0.5).verdict == "found"
    assert why_missed(trace, frame_of([TARGET]), (kite,), 0, 0.5).verdict == "found"
    why = why_missed(trace, frame_of([TARGET]), (kite, DRONE), 0, 0.5)
    assert why.verdict == "wrong class" and "has no class kite" in why.sentence


def test_the_facts_about_a_target():
    tokens = np.zeros((32, 32))
    tokens[6, 6], tokens[20, 20:24] = 0.25, 0.5
    why = why_missed(trace_of(tokens=tokens), frame_of([TARGET]), KINDS, 0, 0.5)
    assert (why.token_score, why.token_rank, why.token_count) == (0.25, 5, 1024)
    assert (why.size, why.contrast, why.tokens_dropped) == ((10, 10), 7, None)
    speck = frame_of([[24.2, 24.2, 25.2, 25.2]])  # holds no cell's centre
    assert why_missed(trace_of(tokens=tokens), speck, KINDS, 0, 0.5).token_score == 0.25


def test_a_token_that_lost_to_the_one_beside_it():
    tokens = np.zeros((32, 32))
    tokens[6, 7:9] = 0.6, 0.8
    trace = trace_of((BESIDE, BESIDE, 0.9, 0), tokens=tokens)
    assert (
        "stronger token beside it" in why_missed(trace, frame_of([TARGET]), KINDS, 0, 0.5).sentence
    )


@given(st.integers(0, 10**6), st.integers(0, 12), st.sampled_from(["iou", "centre"]))
def test_verdicts_agree_with_match_at_every_threshold(seed, count, rule):
    random = np.random.default_rng(seed)

    def boxes(number):
        corners = random.integers(-4, 24, (number, 2))
        return np.hstack([corners, corners + random.integers(8, 14, (number, 2))])

    scores = random.integers(1, 10, 25) / 10
    trace = trace_of(*zip(boxes(25), boxes(25), scores, random.integers(0, 2, 25), strict=True))
    frame = frame_of(boxes(count).clip(0), random.integers(0, 2, count))
    frame = replace(frame, crowds=Objects.of(boxes(1), [0]), ignored=boxes(1).astype(float))
    evidence = Evidence.of(trace, frame, KINDS)
    for threshold in (0, 0.3, 0.7, 1):
        missed = match(trace.layers[-1].result.detections(threshold), frame, KINDS, rule).missed
        for index in range(count):
            why = explain(evidence, index, threshold, rule)
            assert (why.verdict != Verdict.FOUND) == missed[index]
            if why.verdict == Verdict.THRESHOLD:  # then a lower one must find it
                assert evidence.verdicts(why.steps[-1].score, rule)[index] == Verdict.FOUND


def test_a_clicked_spot():
    large = [60, 10, 120, 70]
    trace = trace_of((TARGET, TARGET, 0.3, 1), (large, large, 0.9, 0))
    weak = why_missed_spot(trace, (28, 22), 0.5)
    assert (weak.verdict, weak.query, weak.size) == (Verdict.THRESHOLD, 1, None)
    assert why_missed_spot(trace, (28, 22), 0.2).verdict == Verdict.FOUND
    assert why_missed_spot(trace, (63, 13), 0.5).query == 2  # far from its centre, but in it
    assert why_missed_spot(trace, (0, 128), 0.5).verdict == Verdict.NO_QUERY
    with pytest.raises(InputError, match="outside"):
        why_missed_spot(trace, (129, 5), 0.5)


def test_a_real_run_with_each_label_made_wrong_in_one_way():
    pixels = np.random.default_rng(0).normal(60, 2, (256, 256)).astype(np.uint8)
    pixels[:, 128:] = 60
    for y in (30, 90, 150, 210):
        pixels[y : y + 5, 40:48] = 200
    trace = load("gm-detr-nano-sky").trace(pixels)
    boxes = trace.detections.boxes[:4].astype(float)
    boxes[1] += [-6, -6, 6, 6]
    boxes[3] = [180, 100, 186, 106]  # nothing is there
    evidence = Evidence.of(trace, frame_of(boxes, [0, 0, 1, 0], pixels), KINDS)
    threshold = float(trace.detections.scores[3])
    assert evidence.verdicts(threshold) == [
        "found",
        "box differs",
        "wrong class",
        "no query chosen",
    ]
    seen, unseen = explain(evidence, 0, 0.999), explain(evidence, 3, threshold)
    assert seen.verdict == Verdict.THRESHOLD and len(seen.steps) == len(trace.layers) + 1
    assert seen.token_rank < 20 < unseen.token_rank and seen.contrast > 5 > unseen.contrast
    assert seen.tokens_dropped is False

    filtered = trace.filtered
    early = replace(filtered, layers_survived=np.ones_like(filtered.layers_survived))
    why = why_missed(replace(trace, filtered=early), frame_of(boxes), KINDS, 0, 0.5)
    assert (why.tokens_dropped, why.layers_survived, why.encoder_layers) == (True, 1, 2)


@pytest.mark.parametrize("tile", [False, True])
def test_evidence_of_a_swarm_is_small_and_agrees_with_predict(tile):
    detector = load("rt-detr-nano-sky")
    frame = as_frame(
        simulate_still(1, SceneSettings("occlusion", drones=40, width=384, height=320))
    )
    evidence = Evidence.of(detector.trace(frame.read(), tile=tile), frame, CLASSES)
    for rule in ("iou", "centre"):
        missed = match(detector.predict(frame.read(), 0.5, tile=tile), frame, CLASSES, rule).missed
        assert 0 < missed.sum() < 40
        assert [v != Verdict.FOUND for v in evidence.verdicts(0.5, rule)] == missed.tolist()
    assert len(pickle.dumps(evidence)) < 40 * 400
