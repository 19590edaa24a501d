"""A pass over a data set, what is read from it, and the answers about one place."""

import gc
import json
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice

import made_up
import numpy as np
import pytest
from PIL import Image, ImageColor

from dronedet_core.analysis.comparison import Comparison, Model, Run, Side, Subject, open_contender
from dronedet_core.analysis.cures import Cure
from dronedet_core.analysis.error_analysis import Analysis
from dronedet_core.analysis.evidence import Verdict
from dronedet_core.analysis.findings import Findings
from dronedet_core.analysis.inquiry import Question, answer, cures_for
from dronedet_core.analysis.matching import match
from dronedet_core.analysis.survey import Survey, carry_on, spread_order
from dronedet_core.analysis.why_missed import why_missed
from dronedet_core.data.images import read_image
from dronedet_core.data.reading import Reading
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.plots import error_charts
from dronedet_core.plots.side_by_side import SIDE_COLOURS
from dronedet_core.plots.tables import TRACK, Bar, BarRow, draw_bars

HOT, COLD, NOTHING = [38, 38, 13, 9], [98, 78, 13, 9], [140, 20, 12, 8]


def write_set(folder, count=4, depth="u1"):
    """Each frame has a hot drone, a cold one and a label on bare sky."""
    from scipy.ndimage import gaussian_filter

    images, boxes = [], []
    for n in range(count):
        heat = np.zeros((128, 160))
        heat[40:45, 40:49], heat[80:85, 100:109] = 100, -100
        values = (
            120 + gaussian_filter(heat, 0.7) + np.random.default_rng(n).normal(0, 2, heat.shape)
        )
        Image.fromarray((values * (1 if depth == "u1" else 50)).astype(depth)).save(
            folder / f"{n}.png"
        )
        images.append({"id": n, "file_name": f"{n}.png", "width": 160, "height": 128})
        boxes += [{"image_id": n, "category_id": 1, "bbox": box} for box in (HOT, COLD, NOTHING)]
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "drone"}]}
    (folder / "val.json").write_text(json.dumps(labels))
    return open_dataset(folder / "val.json")


@pytest.fixture(scope="module")
def model():
    return open_contender("rt-detr-nano-sky")


@pytest.fixture
def dataset(tmp_path):
    return write_set(tmp_path)


@pytest.fixture
def passes(monkeypatch):
    """The model's name and the frame, for each pass."""
    made, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda m, s: made.append((m.name, s.index)) or run(m, s))
    return made


def findings_of(contenders, dataset, rule="centre", reading=None):
    surveys = [Survey(dataset, reading or Reading()) for _ in contenders]
    list(carry_on(contenders, surveys))
    return Findings.of(contenders, surveys, rule)


def saved(tmp_path, boxes):
    rows = [{"image_id": 0, "category_id": 1, "bbox": box, "score": 0.9} for box in boxes]
    (tmp_path / "yolo.json").write_text(json.dumps(rows))
    return open_contender(tmp_path / "yolo.json")


def compare(contenders, dataset, threshold=0.3):
    subject = Subject(dataset, 0)
    sides = (Side(n, c, threshold, c.run(subject)) for n, c in zip("AB", contenders, strict=True))
    return Comparison(subject, tuple(sides), "centre")


@pytest.mark.parametrize("count", [1, 7, 290, 20_000])
def test_any_beginning_of_the_order_is_spread_over_the_set(count):
    order = spread_order(count)
    assert sorted(order) == list(range(count))
    for done in (n for n in (5, 30, 200) if n < count):
        assert np.diff([0, *sorted(order[:done]), count]).max() <= 2 * count / done + 1


@pytest.mark.parametrize("rule", ["iou", "centre"])
def test_counts_and_stages_are_those_of_each_frame_alone(model, dataset, rule):
    side = findings_of([model, model], dataset, rule).sides[0]
    for threshold in (0.05, 0.3, 0.95):
        totals, stages = np.zeros(3, int), Counter()
        for frame in dataset.frames:
            trace = model.detector.trace(frame.read(), threshold)
            matches = match(trace.detections, frame, dataset.classes, rule)
            totals += [matches.found.sum(), matches.false.sum(), matches.missed.sum()]
            for row in np.flatnonzero(matches.missed):
                stages[why_missed(trace, frame, dataset.classes, row, threshold, rule).verdict] += 1
        counts, errors = side.analysis.counts(threshold), side.analysis.errors(threshold)
        assert [counts.found, counts.false, counts.missed] == totals.tolist()
        assert +Counter(side.misses_by_stage(threshold)) == stages
        assert {loss: len(side.lost_by(errors, loss)) for loss in stages} == stages


def test_a_stopped_pass_continues_and_only_a_new_model_runs(model, dataset, passes):
    other, surveys = replace(model, name="other"), [Survey(dataset), Survey(dataset)]
    assert Findings.of([model, other], surveys, "iou") is None
    assert list(islice(carry_on([model, other], surveys), 3)) == [0, 1, 2]
    assert Findings.of([model, other], surveys, "iou").scope == "2 of 4 images"
    assert list(carry_on([model, other], surveys)) == [2, 3]
    assert Findings.of([model, other], surveys, "iou").scope == "4 images"
    list(carry_on([model, replace(model, name="third")], [surveys[0], Survey(dataset)]))
    assert len(passes) == len(set(passes)) == 12


def test_two_passes_at_once_share_the_work(model, dataset, passes):
    survey = Survey(dataset)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(list, [carry_on([model], [survey]) for _ in range(2)]))
    assert sorted(index for _, index in passes) == [0, 1, 2, 3] == sorted(survey.detections)


def test_a_survey_keeps_no_model_alive(model, dataset):
    other = replace(model)
    survey, alive = findings_of([other, other], dataset).sides[0].survey, weakref.ref(other)
    del other
    gc.collect()
    assert alive() is None and not survey.left


def test_an_unreadable_frame_is_named_and_counts_for_nothing(model, dataset, tmp_path):
    (tmp_path / "1.png").write_bytes(b"broken")
    findings = findings_of([model, model], dataset)
    side = findings.sides[0]
    assert list(side.survey.skipped) == [1] and "1.png" in side.survey.skipped[1]
    assert (findings.scope, side.survey.left) == ("3 of 4 images", 0)
    assert side.analysis.counts(1).missed == 9


def test_results_for_other_images_and_unlabelled_images_are_refused(model, dataset, tmp_path):
    (tmp_path / "other.json").write_text("[1]")
    with pytest.raises(InputError, match=r"other\.json"):
        findings_of([model, open_contender(tmp_path / "other.json")], dataset)
    with pytest.raises(InputError, match="only on images with labels"):
        findings_of([model, model], replace(dataset, classes=()))


@pytest.mark.parametrize("polarity", ["white-hot", "black-hot"])
def test_the_other_polarity_cures_one_drone_a_frame(model, dataset, tmp_path, polarity):
    findings = findings_of([model, saved(tmp_path, [HOT])], dataset, reading=Reading(polarity))
    side, at = findings.sides[0], (model.threshold, 0.25)
    assert side.analysis.counts(at[0]).missed == 8 and side.cured(at[0]).tried == 0
    assert list(islice(findings.try_cures(at), 2)) == [(0, 4), (1, 4)]
    assert side.cured(at[0]).tried == 2
    list(findings.try_cures(at))
    cured = side.cured(at[0])
    assert (cured.tried, cured.by_cure[Cure.POLARITY], cured.by_any) == (8, 4, 4)
    assert not side.untried(at[0]) and findings.sides[1].misses_by_stage(0.25) is None


def test_a_deep_file_gives_its_raw_values(tmp_path):
    frame = write_set(tmp_path, 1, "u2").frames[0]
    assert np.array_equal(frame.read_raw()[..., 0], np.array(Image.open(tmp_path / "0.png")))
    assert replace(frame, read=partial(read_image, frame.read())).read_raw() is None


def test_clips_go_by_file_names_where_labels_name_none():
    def clips(*names):
        frames = [replace(made_up.frame(made_up.squares(9), id=n), name=n) for n in names]
        found = [made_up.found(made_up.squares(9) if "day" in n else []) for n in names]
        analysis = Analysis(found, made_up.dataset_of(frames))
        return {group.name: group.recall for group in analysis.recall_by_clip(0.5)}

    assert clips("v/day1_01.png", "v/day1_02.png", "v/night_7.png") == {"day1_*": 1, "night_*": 0}
    assert clips("1.png", "2.png") == clips("cat.png", "dog.png") == {}


def test_a_click_asks_about_the_object_or_false_alarm_or_spot_there(model, dataset, tmp_path):
    comparison = compare([model, saved(tmp_path, [[10, 100, 8, 8], HOT, HOT])], dataset)

    def said(spot):
        question = Question.at(comparison, spot)
        answers = (answer(comparison, side, question) for side in comparison.sides)
        return [(each.outcome, bool(each.cause)) for each in answers]

    assert said((44, 42)) == [("found", False), ("found", False)]
    assert said((104, 82)) == [("missed", True), ("missed", False)]
    assert said((14, 104)) == [("no false alarm", False), ("false alarm", True)]
    assert said((80, 10)) == [("missed", True), ("missed", False)]
    on_hot = Question((44, 42), 0, (38, 38, 51, 47))
    a, b = (answer(comparison, side, on_hot) for side in comparison.sides)
    assert (a.outcome, b.outcome, b.cause) == ("found", "false alarm", "duplicate")


def test_without_labels_a_click_is_answered_and_cured(model, dataset):
    bare = replace(
        dataset, classes=(), frames=[replace(dataset.frames[0], objects=made_up.Objects.of())]
    )
    comparison = compare([model, model], bare, model.threshold)
    side, (hot, cold) = (
        comparison.sides[0],
        (Question.at(comparison, s) for s in [(44, 42), (104, 82)]),
    )
    assert answer(comparison, side, hot).explanation.verdict is Verdict.FOUND
    assert answer(comparison, side, cold).curable
    assert Cure.POLARITY in [each.cure for each in cures_for(comparison, side, cold) if each.found]


def test_a_false_alarm_shows_the_query_that_raised_it(model, dataset):
    frame = dataset.frames[0]
    unboxed = replace(dataset, frames=[replace(frame, objects=frame.objects[np.array([2])])])
    comparison = compare([model, model], unboxed, model.threshold)
    said = answer(comparison, comparison.sides[0], Question.at(comparison, (44, 42)))
    assert (said.outcome, said.cause) == ("false alarm", "background")
    assert said.steps[-1].score == comparison.sides[0].found.scores[0]


def test_bars_are_as_long_as_their_shares():
    picture = np.array(draw_bars([BarRow("x", "", [Bar(0.25, "a"), Bar(1, "b")])], (440, 100)))
    a, b, rest = (
        (picture == ImageColor.getrgb(colour)).all(-1).sum(1).max()
        for colour in (*SIDE_COLOURS.values(), TRACK)
    )
    assert a / b == pytest.approx(0.25, abs=0.02) and rest / b == pytest.approx(0.75, abs=0.02)


class Canned:
    """A contender that gives the same detections for every frame."""

    title = "<b>$x^$"

    def __init__(self, found):
        self.run = lambda subject: Run(found)


@pytest.mark.parametrize("objects", [0, 1, 50])
def test_every_chart_is_drawn_for_odd_data(objects, monkeypatch):
    names = [f"_$x^{n}$ {'long ' * n}" for n in range(50)]
    boxes = [[20 * n, 0, 20 * n + 9, 9] for n in range(objects)]
    frame = made_up.frame(boxes, np.arange(objects))
    frame = replace(frame, read=partial(read_image, np.zeros((999, 999), np.uint8)))
    perfect = Canned(made_up.found(boxes, names=names, labels=np.arange(objects)))
    findings = findings_of([perfect, Canned(made_up.found([]))], made_up.dataset_of([frame], names))
    grids, draw_grid = [], error_charts.draw_grid
    monkeypatch.setattr(error_charts, "draw_grid", lambda *a: grids.append(a[0]) or draw_grid(*a))
    for view in error_charts.VIEWS.values():
        for chart in view.charts:
            picture = chart.draw(findings, (0.5, 0.5), (440, 480))
            assert picture.width == 660 and 715 <= picture.height <= 2400
            if not chart.follows_thresholds:
                assert picture == chart.draw(findings, (1, 0), (440, 480))
    a, b = (grid.clip(0) for grid in grids)
    assert a.trace() == a.sum() == b[:, -1].sum() == objects and max(a.shape) <= 13
