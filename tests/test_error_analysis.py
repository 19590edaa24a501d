from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import dataset_of, found, frame, jumble, squares, truth
from tidecv import TIDE, Data

from dronedet_core.analysis.contrast import local_contrast
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.error_kinds import KINDS
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.pairing import Pairing, pair_detections, pair_objects
from dronedet_core.analysis.scores import score
from dronedet_core.data.dataset import to_xywh

seeds, rules = st.integers(0, 10**6), st.sampled_from(["iou", "centre"])
NAMES = ("drone", "bird")


@pytest.mark.parametrize("seed", range(12))
def test_the_ap_lost_to_each_kind_equals_tidecv(seed):
    detections, dataset = jumble(seed, frames=20, ties=False, crowds=seed % 2)
    truths, results = Data("truth", max_dets=300), Data("found", max_dets=300)
    for each, rows in zip(dataset.frames, detections, strict=True):
        truths.add_image(each.id, each.name)
        for add, table in [
            (truths.add_ground_truth, each.objects),
            (truths.add_ignore_region, each.crowds),
        ]:
            for label, box in zip(table.labels, to_xywh(table.boxes).tolist(), strict=True):
                add(each.id, label, box)
        for row in zip(rows.labels, rows.scores, to_xywh(rows.boxes).tolist(), strict=True):
            results.add_detection(each.id, *row)
    run = TIDE().evaluate(truths, results)
    expected = [value / 100 for value in run.fix_main_errors().values()]
    with pytest.MonkeyPatch.context() as patch:
        # tidecv's 101 recalls differ from pycocotools' in their last bit.
        patch.setattr("dronedet_core.analysis.precision.RECALLS", np.arange(101) / 100)
        analysis = Analysis(detections, dataset)
        assert list(analysis.ap_lost.values()) == pytest.approx(expected, abs=1e-9)
    assert np.count_nonzero(expected) >= 5
    if not seed % 2:  # tidecv also counts the detections that a crowd excuses
        ours = list(analysis.errors(0).counts().values())
        assert ours[:5] == list(run.count_errors().values())[:5]


@pytest.fixture
def one_of_each():
    """Objects 0 to 4 are found twice, misplaced, misnamed, both of those, and not seen at all."""
    boxes = [*squares(20) * 2, [112, 0, 132, 20], [200, 0, 220, 20], [312, 0, 332, 20]]
    boxes.append([0, 500, 8, 508])
    return found(boxes, [0.9, 0.8, 0.7, 0.6, 0.5, 0.95], NAMES, [0, 0, 0, 1, 1, 0])


@pytest.mark.parametrize("rule", ["iou", "centre"])
def test_each_error_gets_its_kind_and_the_worst_come_first(one_of_each, rule):
    analysis = Analysis([one_of_each], truth(squares(*[20] * 5), NAMES), rule)
    errors = analysis.errors(0.5)
    false = [(e.kind, e.detection, e.object) for e in errors if e.kind != "miss"]
    assert false == [
        ("background", 5, None),
        ("duplicate", 1, 0),
        ("place", 2, 1),
        ("class", 3, 2),
        ("both", 4, 3),
    ]
    misses = errors.where(kind="miss")
    assert [(e.object, e.score) for e in misses] == [(4, 0), (3, 0.5), (2, 0.6), (1, 0.7)]
    assert [error.kind for error in errors.worst(2)] == ["miss", "background"]
    assert [error.box for error in errors.where(size="up to 9 px")] == [(0, 500, 8, 508)]
    assert [(e.name, e.true_name) for e in errors.where("class", "drone")] == [NAMES[::-1]]
    assert errors.where(name="bird").counts() == dict.fromkeys(KINDS, 0) | {"class": 1, "both": 1}
    assert analysis.confusion(0.5).counts.tolist() == [[1, 1, 3], [0, 0, 0], [3, 1, 0]]
    assert analysis.confusion(0.85).counts.tolist() == [[1, 0, 4], [0, 0, 0], [1, 0, 0]]


@given(seeds, rules, st.sampled_from([0, 0.2, 0.6, 1]))
def test_any_threshold_agrees_with_matching_again(seed, rule, threshold):
    detections, dataset = jumble(seed)
    detections = [replace(each, scores=each.scores.astype(np.float32)) for each in detections]
    analysis = Analysis(detections, dataset, rule)
    false, missed, hits = set(), set(), 0
    for at, (rows, each) in enumerate(zip(detections, dataset.frames, strict=True)):
        rows = rows.above(threshold)
        matches = match(rows, each, dataset.classes, rule)
        false |= {(at, row, None) for row in rows.queries[matches.false]}
        missed |= {(at, None, row) for row in np.flatnonzero(matches.missed)}
        hits += matches.found.sum()
    errors = analysis.errors(threshold)
    listed = [(e.frame, e.detection, e.object if e.kind == "miss" else None) for e in errors]
    assert (set(listed), len(listed)) == (false | missed, len(false | missed))
    assert [e.severity for e in errors] == sorted((e.severity for e in errors), reverse=True)
    counts, confusion = analysis.counts(threshold), analysis.confusion(threshold).counts
    assert (counts.found, counts.false, counts.missed) == (hits, len(false), len(missed))
    assert (confusion.trace(), confusion[:-1].sum()) == (hits, hits + len(missed))
    assert confusion[:, :-1].sum() == hits + len(false)
    assert sum(group.found for group in analysis.recall_by_size(threshold)) == hits


@given(seeds)
def test_curves_agree_with_the_scores_and_counts(seed):
    detections, dataset = jumble(seed, frames=8)
    analysis = Analysis(detections, dataset)
    assert analysis.evaluation.scores == score(detections, dataset)
    ap50 = analysis.precision_curves[0].precision.mean()
    assert ap50 == pytest.approx(analysis.evaluation.scores["AP50"])
    curve = analysis.false_alarm_curve
    counts = [analysis.counts(threshold) for threshold in curve.thresholds]
    assert [each.recall for each in counts] == curve.recall.tolist()
    assert [each.false_per_frame for each in counts] == curve.false_per_frame.tolist()
    assert counts[-1] == analysis.counts(0)


@given(seeds, rules, st.sampled_from([0, 0.2, 1, 99]))
def test_equalising_allows_the_wanted_false_alarms_and_no_fewer(seed, rule, wanted):
    analysis = Analysis(*jumble(seed, ties=False), rule)
    counts = analysis.counts(analysis.threshold_for(wanted))
    assert counts.false == min(round(5 * wanted), analysis.counts(0).false)
    options = [analysis.counts(threshold) for threshold in analysis.pool.scores]
    assert all(each.found <= counts.found for each in options if each.false_per_frame <= wanted)


def test_equalising_one_frame_gives_a_round_threshold(one_of_each):
    dataset = truth(squares(20), NAMES)
    analysis = Analysis.of_frame(one_of_each, dataset.frames[0], dataset.classes)
    assert [analysis.threshold_for(wanted) for wanted in (0, 1, 9)] == [0.96, 0.81, 0.001]


@pytest.mark.parametrize("rule", ["iou", "centre"])
@pytest.mark.parametrize(("objects", "detected"), [(2, 2), (2, 0), (0, 2), (0, 0)])
def test_all_perfect_no_detections_and_no_objects(rule, objects, detected):
    boxes, recall = squares(9, 9), detected / objects if objects else None
    analysis = Analysis([found(boxes[:detected])], truth(boxes[:objects]), rule, [[1] * objects])
    assert analysis.evaluation.scores["AP"] == analysis.counts(0.5).recall == recall
    assert analysis.ap_lost == dict.fromkeys(KINDS, 0) | {"miss": recall == 0}
    assert [curve.precision.mean() for curve in analysis.precision_curves] == [recall][:objects]
    assert analysis.false_alarm_curve.recall[-1] == (recall or 0)
    assert (analysis.best_threshold is not None) == (recall == 1)
    assert len(list(analysis.errors(0.5).where(name="drone"))) == abs(objects - detected)
    assert analysis.confusion(0.5).counts.sum() == max(objects, detected)
    assert analysis.recall_by_contrast(0.5)[2].recall == recall
    assert analysis.counts(analysis.threshold_for(0)).false == 0
    comparison = Pairing(analysis, analysis)
    assert len(comparison.objects((0.5, 0.5))) == objects
    assert not comparison.errors_of_only("B", (0.5, 0.5))


def test_with_no_shared_class_name_any_class_matches():
    analysis = Analysis([found(squares(9), names=["uav"])], truth(squares(9, 9), NAMES, labels=1))
    assert (analysis.by_class, analysis.counts(0.5).recall) == (False, 0.5)
    assert analysis.evaluation.scores["AR"] == 0.5
    confusion = analysis.confusion(0.5)
    assert confusion.true_names == (*NAMES, "background")
    assert confusion.detected_names == ("uav", "background")
    assert confusion.counts.tolist() == [[0, 0], [1, 1], [0, 0]]


def test_recall_by_contrast_and_clip_and_plain_misses_first():
    frames = [frame(squares(9, 9), clip="b"), frame(squares(9), id=1, clip="a")]
    analysis = Analysis([found(squares(9)), found([])], dataset_of(frames), "iou", [[9, 0.1], [20]])
    by_contrast = {g.name: g.recall for g in analysis.recall_by_contrast(0.5) if g.objects}
    assert by_contrast == {"under 0.5": 0, "8 or more": 0.5}
    assert [(g.name, g.recall) for g in analysis.recall_by_clip(0.5)] == [("a", 0), ("b", 0.5)]
    assert [(error.frame, error.object) for error in analysis.errors(0.5)] == [(1, 0), (0, 1)]


def test_local_contrast_is_the_gap_over_the_clutter_in_either_polarity():
    pixels = np.tile(np.uint8([[96, 104], [104, 96]]), (20, 20))[..., None]
    pixels[10:14, 10:14] = pixels[:4, :4] = 140
    boxes = [[10, 10, 14, 14], [-2, -2, 4, 4], [26, 26, 30, 30], [50, 50, 60, 60], [0, 0, 40, 40]]
    for version in (pixels, 255 - pixels, pixels.repeat(3, 2)):
        assert local_contrast(version, boxes) == pytest.approx([10, 10, 0, 0, 0])
    assert local_contrast(pixels, []).shape == (0,)


def test_two_models_are_paired_on_each_object_and_each_error():
    boxes, shared, own = squares(9, 9, 9, 9), [0, 500, 9, 509], [0, 700, 9, 709]
    dataset = truth(boxes)
    a = found([boxes[0], boxes[1], shared], [0.9, 0.8, 0.6])
    b = found([own, shared, boxes[2], boxes[0]], [0.5, 0.4, 0.3, 0.2])
    pairs = pair_objects(a, b, dataset.frames[0], dataset.classes)
    assert [pair.outcome for pair in pairs] == ["both", "only A", "only B", "neither"]
    assert [pair.detections for pair in pairs] == [(0, 3), (1, None), (None, 2), (None, None)]
    assert pairs[0].scores == (0.9, 0.2)

    comparison = Pairing(Analysis([a], dataset), Analysis([b], dataset))
    assert comparison.counts((0.5, 0.25)) == {"both": 0, "only A": 2, "only B": 1, "neither": 1}
    assert [pair.object for pair in comparison.objects((0.5, 0.25), "only A")] == [0, 1]
    for side, thresholds, expected in [
        ("B", (0.5, 0.1), [boxes[1], own]),
        ("B", (0.7, 0.1), [boxes[1], own, shared]),
        ("A", (0.5, 0.1), [boxes[2]]),
    ]:
        assert [list(e.box) for e in comparison.errors_of_only(side, thresholds)] == expected


def test_without_labels_the_models_are_paired_with_each_other():
    a = found([[10, 10, 15, 15], [50, 50, 70, 70]])
    b = found([[51, 50, 71, 70], [12, 10, 17, 15], [50, 50, 70, 70]], names=["uav"])
    by_iou = [(pair.outcome, pair.detections, pair.name) for pair in pair_detections(a, b)]
    assert by_iou == [
        ("only A", (0, None), "drone"),
        ("both", (1, 2), "drone"),
        ("only B", (None, 0), "uav"),
        ("only B", (None, 1), "uav"),
    ]
    assert [p.detections for p in pair_detections(a, b, "centre")] == [(0, 1), (1, 2), (None, 0)]
    assert pair_detections(found([]), found([])) == []
