from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import classes, dataset_of, found, frame, jumble, squares, truth
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dronedet_core.analysis.matching import best_threshold, match
from dronedet_core.analysis.overlaps import half_covered, touching
from dronedet_core.analysis.pool import Pool
from dronedet_core.analysis.protocols import PROTOCOLS, SIZE_BINS
from dronedet_core.analysis.score_report import score_table
from dronedet_core.analysis.scores import evaluate, evaluate_pool, score
from dronedet_core.data.dataset import check_classes, to_xywh
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.inference.results import load_results

seeds = st.integers(0, 10**6)


def by_pycocotools(detections, dataset, caps):
    """Precision (IoU, recall, class, bin, cap) and recall (IoU, class, bin, cap)."""

    def index(tables):
        rows = [
            {"image_id": id, "category_id": label, "bbox": box, "area": box[2] * box[3]} | more
            for id, table, extras in tables
            for label, box, more in zip(
                table.labels.tolist(), to_xywh(table.boxes).tolist(), extras, strict=True
            )
        ]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": each.id} for each in dataset.frames],
            "categories": [{"id": label} for label in range(len(dataset.classes))],
            "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
        }
        coco.createIndex()
        return coco

    truths = index(
        (each.id, objects, [{"iscrowd": crowd}] * len(objects))
        for each in dataset.frames
        for crowd, objects in enumerate([each.objects, each.crowds])
    )
    results = index(
        (each.id, rows, [{"score": score} for score in rows.scores])
        for each, rows in zip(dataset.frames, detections, strict=True)
    )
    evaluation = COCOeval(truths, results, "bbox")
    evaluation.params.maxDets = caps
    evaluation.params.areaRng = [[0, np.inf], *map(list, SIZE_BINS.values())]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"], evaluation.eval["recall"]


@given(seeds, st.sampled_from([2, 100]), st.booleans(), st.sampled_from([3, 20]))
def test_every_figure_equals_pycocotools(seed, cap, ties, most):
    detections, dataset = jumble(seed, most=most, ties=ties)
    precision, recall = by_pycocotools(detections, dataset, [1, min(cap, 10), cap])
    pool = Pool.of(detections, dataset.frames, dataset.classes)
    evaluation = evaluate_pool(pool, replace(PROTOCOLS["coco"], cap=cap), 3)
    for at, ours in [(slice(None), evaluation), *enumerate(evaluation.classes)]:
        ap, ar = precision[:, :, at][..., -1], recall[:, at]
        parts = {"AP": ap[..., 0], "AP50": ap[0, ..., 0], "AP75": ap[5, ..., 0]}
        parts |= {"AR1": ar[..., 0, 0], "AR10": ar[..., 0, 1], "AR": ar[..., 0, 2]}
        for place, size in enumerate(SIZE_BINS, 1):
            parts |= {f"AP_{size}": ap[..., place], f"AR_{size}": ar[..., place, -1]}
        expected = {k: v[v > -1].mean() if (v > -1).any() else None for k, v in parts.items()}
        assert {name: ours.scores[name] for name in parts} == pytest.approx(expected, abs=1e-9)


@given(seeds)
def test_the_centre_protocol_equals_a_plain_loop(seed):
    detections, dataset = jumble(seed, frames=8, ties=False, crowds=False)
    free = [each.objects.boxes.tolist() for each in dataset.frames]
    total, hits = sum(map(len, free)), []
    rows = [
        (-score, at, (box[:2] + box[2:]) / 2)
        for at, each in enumerate(detections)
        for score, box in zip(each.scores, each.boxes, strict=True)
    ]
    for _, at, (x, y) in sorted(rows):
        around = [b for b in free[at] if b[0] <= x <= b[2] and b[1] <= y <= b[3]]
        if around:
            gaps = [np.hypot(b[0] + b[2] - 2 * x, b[1] + b[3] - 2 * y) for b in around]
            free[at].remove(around[np.argmin(gaps)])
        hits.append(bool(around))
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    expected = sum(precision[at:].max() for at, hit in enumerate(hits) if hit) / total
    scores = evaluate(detections, dataset, "center", class_agnostic=True).scores
    assert (scores["AP"], scores["AR"]) == pytest.approx((expected, sum(hits) / total), abs=1e-9)
    assert scores["AP50"] is None


@given(seeds)
def test_overlaps_equal_brute_force(seed):
    corners = np.random.default_rng(seed).integers(0, 20, (2, 25, 2, 2))
    boxes, regions = np.sort(corners, 2).reshape(2, 25, 4)
    meet = (boxes[:, None, :2] <= regions[:, 2:]) & (regions[:, :2] <= boxes[:, None, 2:])
    pairs = np.transpose(touching(boxes, regions)).tolist()
    assert sorted(pairs) == np.argwhere(meet.all(2)).tolist()
    painted = np.zeros((20, 20))
    for left, top, right, bottom in regions[:5]:
        painted[top:bottom, left:right] = 1
    patches = [painted[top:bottom, left:right] for left, top, right, bottom in boxes]
    expected = [bool(patch.size and patch.mean() >= 0.5) for patch in patches]
    assert half_covered(boxes, regions[:5]).tolist() == expected


def test_the_published_coco_example(real_data):
    folder = real_data / "formats/cocoeval"
    dataset = open_dataset(folder / "instances_val2014_100.json")
    results = load_results(folder / "instances_val2014_fakebbox100_results.json", dataset)
    scores = evaluate(results.detections, dataset, "coco").scores
    expected = {"AP": 0.5045806987, "AP50": 0.6969727247, "AP75": 0.5729816670}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("count", "cap"), [(150, 300), (900, 1800)])
def test_a_perfect_swarm_scores_one_by_default_and_coco_owns_up_to_its_cap(count, cap):
    detections, dataset = [found(squares(*[8] * count))], truth(squares(*[8] * count))
    default, coco = evaluate(detections, dataset), evaluate(detections, dataset, "coco")
    assert (default.scores["AP"], default.notes) == (1, ())
    assert f"at most {cap} detections an image and class" in score_table(default, dataset)
    assert coco.scores["AR"] == pytest.approx(100 / count)
    assert f"{count} objects, more than this protocol's 100" in coco.notes[0]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_found_is_zero_and_nothing_to_find_is_undefined(protocol):
    dataset = truth(squares(8))
    evaluation = evaluate([found([])], dataset, protocol)
    assert [evaluation.scores[name] for name in ("AP", "AP_small", "AP_large")] == [0, 0, None]
    assert "n/a" in score_table(evaluation, dataset)
    assert set(evaluate([found(squares(8))], truth([]), protocol).scores.values()) == {None}


@pytest.mark.parametrize(
    ("side", "bins"),
    [
        (9, {"small", "ir_small"}),
        (10, {"small", "ir_medium"}),
        (16, {"small", "ir_medium"}),
        (17, {"small", "ir_large"}),
        (40, {"medium", "ir_large"}),
        (97, {"large", "ir_large"}),
    ],
)
def test_size_bins(side, bins):
    scores = score([found(squares(side))], truth(squares(side)))
    assert {name[3:] for name, value in scores.items() if name[:3] == "AP_" and value} == bins


def test_ap_common_leaves_out_classes_of_under_fifty_objects():
    boxes, names = squares(*[8] * 99), ("drone", "bird")
    scores = score(
        [found(boxes[:50], names=names)], truth(boxes, names, labels=[0] * 50 + [1] * 49)
    )
    assert (scores["AP"], scores["AP_common"]) == (0.5, 1)


def test_classes_meet_by_name_whatever_their_order_and_spelling():
    dataset = truth(squares(8), ["other-vehicle", "car"])
    right, wrong = ([found(squares(8), 1, ["Car", "OtherVehicle"], label)] for label in (1, 0))
    assert (score(right, dataset)["AP"], score(wrong, dataset)["AP"]) == (1, 0)
    assert evaluate(wrong, dataset, "centre").scores["AP"] == 0
    assert evaluate(wrong, dataset, class_agnostic=True).scores["AP"] == 1


def test_classes_that_do_not_meet_are_named(caplog):
    dataset = truth(squares(8), ["drone", "bird", "kite"])
    check_classes(classes("\uff24rone", "bird"), dataset)
    assert not caplog.text, "the data has no kite to miss"
    check_classes(classes("uav", "bird"), dataset)
    assert "drone will score 0: not among the detector's classes (uav, bird)" in caplog.text
    assert "Detections of uav are not scored" in caplog.text
    with pytest.raises(InputError, match=r"\(uav\) are not the data's \(drone, bird, kite\)"):
        check_classes(classes("uav"), dataset)


@pytest.mark.parametrize(
    ("rule", "protocol", "words", "hit"),
    [("iou", "infrared", "by IoU", False), ("centre", "centre", "by centre in box", True)],
)
def test_a_five_pixel_box_two_pixels_off_is_found_by_its_centre_only(rule, protocol, words, hit):
    dataset, near = truth([[10, 10, 15, 15]]), found([[12, 10, 17, 15]])
    assert match(near, dataset.frames[0], dataset.classes, rule).found.tolist() == [hit]
    evaluation = evaluate([near], dataset, protocol)
    assert evaluation.scores["AP"] == hit
    assert words in score_table(evaluation, dataset)


def test_duplicates_are_false_and_detections_in_a_crowd_are_neither():
    dataset = truth(squares(20, 20), crowds=[[500, 500, 600, 600]])
    detections = found([[0, 0, 20, 20], [1, 0, 21, 20], [510, 510, 520, 520]], [0.5, 0.9, 0.7])
    matches = match(detections, dataset.frames[0], dataset.classes)
    assert matches.found.tolist() == [False, True, False]
    assert matches.false.tolist() == [True, False, False]
    assert matches.missed.tolist() == [False, True]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_ignore_region_excuses_any_class_by_its_union(protocol):
    names, strips = ("drone", "bird"), [[100, 0, 103, 10], [101, 0, 105, 10]]
    detections = found(squares(10, 10), [0.5, 0.9], names, 1)
    for regions, excused in [(strips, True), (strips[1:] * 2, False)]:
        dataset = truth(squares(10), names, labels=1, ignored=regions)
        assert evaluate([detections], dataset, protocol).scores["AP"] == (1 if excused else 0.5)
        matches = match(detections, dataset.frames[0], dataset.classes, PROTOCOLS[protocol].rule)
        assert matches.false.tolist() == [False, not excused]


def test_visdrone_removes_objects_in_ignore_regions_and_caps_what_is_left_of_an_image():
    names, region = ("car", "bus"), [[100, 0, 105, 10]]
    dataset = truth(squares(10, 10), names, ignored=region)
    assert evaluate([found(squares(10), names=names)], dataset, "visdrone").scores["AP"] == 1
    assert evaluate([found(squares(10), names=names)], dataset, "coco").scores["AR"] == 0.5
    for buses, recall in [(499, 1), (500, 0)]:
        boxes = region * 9 + [[0, 500, 9, 509]] * buses + squares(10)
        detections = found(boxes, 0.9, names, [1] * (9 + buses) + [0])
        assert evaluate([detections], dataset, "visdrone").scores["AR"] == recall


def test_visdrone_takes_all_points_and_weighs_classes_by_their_images():
    names = ("car", "bus")
    frames = [frame(squares(9, 9, 9, 9), [0, 1, 1, 1]), frame(squares(9), id=1), frame([], id=2)]
    detections = [found(squares(9, 9), 0.9, names, [0, 1]), found(squares(9), 0.5, names)]
    detections.append(found(squares(9), 0.7, names))
    car, bus = (1 + 2 / 3) / 2, 1 / 3
    scores = evaluate(detections, dataset_of(frames, names), "visdrone").scores
    assert scores["AP"] == pytest.approx((2 * car + bus) / 3)


def test_the_best_threshold_lies_midway_between_hits_and_false_alarms():
    detections = found(squares(9, 9, 9, 9), [0.9, 0.6, 0.2, 0.1])
    assert best_threshold([detections], truth(squares(9, 9))) == pytest.approx(0.4, abs=0.011)
    assert best_threshold([found([])], truth(squares(9))) is None
