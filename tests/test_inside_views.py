"""The pictures of a model's insides, and the choice of a query, without a browser."""

import re
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import ImageColor

from dronedet_core import Detector
from dronedet_core.analysis.activation_maps import activation_map
from dronedet_core.analysis.comparison import Model, Run, Side, Subject
from dronedet_core.analysis.query_choice import (
    QueryPath,
    best_query,
    centres,
    counterpart,
    query_at,
)
from dronedet_core.analysis.steps import Kind, Step, queries_shown, steps, strongest
from dronedet_core.inference.trace import CellMap
from dronedet_core.models.build import build_model
from dronedet_core.plots.attention_maps import (
    draw_activation,
    draw_encoder,
    draw_gate,
    draw_memory,
)
from dronedet_core.plots.bar import ColourBar
from dronedet_core.plots.lens import Lens
from dronedet_core.plots.painter import CONFIDENCE, Look, Painter
from dronedet_core.plots.query_steps import BOUNDARY, CENTRE, draw_path, draw_step
from dronedet_core.plots.sampling_points import HEAD_COLOURS, draw_sampling, magnified
from dronedet_explorer import activations
from dronedet_explorer.activations import Activations, Wish, is_outdated
from dronedet_explorer.following import follow, looks, table
from dronedet_explorer.shelf import Shelf
from dronedet_explorer.visit import Now, Visit, opening_choices

RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def opening():
    shelf = Shelf()
    now = Now(Visit(shelf), opening_choices(shelf))
    assert now.comparison
    return now


@pytest.fixture
def now(opening):
    return Now(deepcopy(opening.visit), opening.choices)


@pytest.fixture
def gm(now):
    return looks(now)[1]


def look_at(detector, pixels, subject, **options):
    subject = Subject(subject.dataset, subject.index)
    vars(subject)["pixels"] = pixels
    trace = detector.trace(pixels, 0.001, **options)
    side = Side("A", Model("model", detector), detector.threshold, Run(trace.detections, trace))
    return Look(subject, side, best_query(trace))


def colour_at(picture, point):
    return picture.getpixel(tuple(picture.info["layout"].place(np.array(point)).astype(int)))


def places_of(picture, colour):
    """In the image's pixels, and below the legend."""
    layout = picture.info["layout"]
    rows, columns = np.nonzero((np.array(picture) == ImageColor.getrgb(colour)).all(-1))
    places = (np.c_[columns, rows] - layout.corner) / layout.factors + layout.region[:2]
    return places[rows >= layout.corner[1]]


@pytest.mark.parametrize("lens", [Lens(), Lens(spot=(41, 22), zoom=4)])
def test_heat_and_dots_land_on_their_pixels(lens):
    painter, values = Painter(np.zeros((50, 70, 1), np.uint8), lens), np.zeros((7, 9))
    values[2, 5] = 1  # x from 40 to 48, y from 16 to 24
    painter.heat(CellMap("", values, (8, 8)), ColourBar("", colours="grey"), opacity=1)
    points = np.array([[35.0, 26], [35, 26], [-3, 10], [900, 10]])
    painter.dots(points, np.array([RED, BLUE, RED, RED]), 5)
    picture = painter.finish("")
    white = places_of(picture, "#FFFFFF")
    assert np.allclose([white.min(0), white.max(0)], [[40, 16], [48, 24]], atol=0.1)
    assert np.allclose(places_of(picture, "#0000FF").mean(0), [35, 26], atol=0.1)
    assert not len(places_of(picture, "#FF0000"))


def test_the_strongest_level_shows_in_each_cell():
    fine = CellMap("P2", np.eye(3) * 0.5, (4, 4))
    coarse = CellMap("P3", np.array([[0.2, 0], [0, 0.9]]), (8, 8))
    expected = [[0.5, 0.2, 0], [0.2, 0.5, 0], [0, 0, 0.9]]
    assert strongest([fine, coarse]).values.tolist() == expected


def test_a_dot_has_its_confidence_as_its_colour(gm):
    picture, scores = draw_step(gm, Step(Kind.QUERIES)).picture, gm.trace.proposals.probabilities
    for query in scores.max(1).argsort()[-5:]:
        expected = tuple(CONFIDENCE.of(scores[query].max()))
        assert colour_at(picture, gm.trace.query_points[query]) == expected


def test_centre_and_boundary_are_coloured_on_objects_and_not_on_the_sky(gm):
    picture, truths = draw_step(gm, Step(Kind.ROLES)).picture, gm.subject.frame.objects.boxes
    gaps = {}
    for mark in (CENTRE, BOUNDARY):
        offsets = places_of(picture, mark.colour)[:, None] - centres(truths)
        gaps[mark] = np.linalg.norm(offsets, axis=-1).min(1)
        assert (gaps[mark] < 20).mean() > 0.8
    assert np.median(gaps[CENTRE]) < np.median(gaps[BOUNDARY])


def test_steps_stay_aligned_and_say_what_a_model_lacks(gm):
    torch.manual_seed(0)
    header = Detector.create("rt-detr-nano", ["drone"]).header
    header = header.changed({"config": header.config.changed({"decoder.layers": 3})})
    deep = Detector(build_model(header.config, 1), header)
    other = look_at(deep, gm.subject.pixels[:96, :96], gm.subject)
    named = {step.name: step for step in steps([gm.trace, other.trace])}
    assert list(named) == [
        "Scored tokens", "Centre and boundary", "Encoder 1", "Encoder 2", "Class scores",
        "Queries", "Decoder 1", "Decoder 2", "Decoder 3",
    ]  # fmt: skip
    assert "only 2 decoder layers" in draw_step(gm, named["Decoder 3"]).words
    assert "boxed" in draw_step(other, named["Decoder 3"]).words
    assert "drops no tokens" in draw_step(other, named["Encoder 2"]).words
    assert "gm-detr-nano-sky" in draw_step(other, named["Centre and boundary"]).words
    assert "gm-detr-nano-sky" in draw_memory(other, "Slot 1: drone").words
    assert "drone-detr-nano-sky" in draw_gate(gm, "P2 top-down").words
    assert "only 4 heads" in draw_sampling(gm, head=7).words


def test_a_click_means_the_dot_or_the_box_under_it(gm):
    trace, found = gm.trace, gm.side.found
    dots = queries_shown(trace, Step(Kind.QUERIES), gm.side.threshold)
    for query, point in enumerate(trace.query_points):
        assert query_at(trace, tuple(point + 0.9), 3, *dots) == query
    boxes = queries_shown(trace, Step(Kind.SCORED), gm.side.threshold)
    for query, point in zip(found.queries, centres(found.boxes), strict=True):
        assert query_at(trace, tuple(point + 2), 3, *boxes) == query


def test_the_other_side_follows_the_same_object(now):
    a, b = looks(now)
    truths, agreed = centres(a.subject.frame.objects.boxes), []
    for query in a.side.found.queries[:15]:
        pair = (a.trace, query), (b.trace, counterpart(a.trace, query, b.trace))
        places = [centres(QueryPath.of(*each).boxes[-1]) for each in pair]
        agreed.append(len({np.linalg.norm(truths - place, axis=1).argmin() for place in places}))
    assert agreed == [1] * 15


def test_the_choice_starts_on_the_best_and_outlasts_thresholds_but_not_spots(now):
    a, b = looks(now)
    assert a.query == a.side.found.queries[0]
    weak = int(b.trace.detections.queries[-1])
    now.visit.spot = follow(now, b.side, weak).spot
    assert looks(Now(now.visit, replace(now.choices, threshold_b=1)))[1].query == weak
    now.visit.spot = tuple(centres(a.side.found.boxes[5]))  # as another tab sets it
    assert looks(now)[0].query == a.side.found.queries[5]


def test_sampling_points_are_magnified_and_lie_where_the_head_read(gm):
    (close,) = magnified([gm])
    picture, stage = draw_sampling(close, 1, 2).picture, gm.trace.layers[1]
    box = stage.result.boxes[gm.query]
    assert (box[2] - box[0]) * picture.info["layout"].factors[0] > picture.width / 4
    heaviest = stage.points[gm.query, 2].reshape(-1, 2)[stage.weights[gm.query, 2].argmax()]
    gaps = np.linalg.norm(places_of(picture, HEAD_COLOURS[2]) - heaviest, axis=1)
    assert gaps.min() < 0.2
    assert not len(places_of(picture, HEAD_COLOURS[0]))


def test_an_activation_map_is_made_once(gm, monkeypatch):
    calls = []
    blank = CellMap("", np.zeros((2, 2)), (4, 4))
    monkeypatch.setattr(activations, "activation_map", lambda *a: calls.append(a[1]) or blank)
    maps, wish = Activations(), Wish("LayerCAM", "FCAF P2", None)
    assert maps.get(gm, wish) is None and maps.get(gm, wish) is None
    maps.make()
    stricter = replace(gm, side=replace(gm.side, threshold=0.8), lens=Lens("thermal", zoom=4))
    made = maps.get(stricter, wish)
    maps.make()
    assert [len(trace.detections) for trace in calls] == [len(gm.side.found)]
    assert is_outdated(stricter, wish, made) and not is_outdated(gm, wish, made)
    maps.forget_outdated(stricter)
    assert maps.get(stricter, wish) is None


@pytest.mark.parametrize(
    ("preset", "shape", "tile"),
    [
        ("gm-detr-nano", (1, 1), None),
        ("drone-detr-nano", (9, 700), None),
        ("salience-detr-nano", (500, 12), None),
        ("gm-detr-nano", (150, 200), True),
    ],
)
def test_every_view_of_an_awkward_image_with_no_detections(gm, preset, shape, tile):
    torch.manual_seed(0)
    detector = Detector.create(preset, ["a", "background"])
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 1), np.uint8)
    look = look_at(detector, pixels, gm.subject, tile=tile)
    look = replace(look, side=replace(look.side, threshold=1))
    cells = activation_map(detector, look.trace, look.query)
    views = [
        *(draw_step(look, step) for step in steps([look.trace])),
        *(draw_encoder(look, from_query=one) for one in (False, True)),
        draw_sampling(magnified([look])[0]),
        draw_activation(look, cells),
        draw_activation(look, cells, detections=0),
        draw_gate(look, "P3 bottom-up"),
        draw_memory(look, "Slot 3: background"),
    ]
    assert min(draw_path(look).size) > 0
    for view in views:
        assert view.picture.info["title"].startswith("A: model")
        assert not re.search(r"\b(nan|inf)\b", view.words)


def test_saved_results_say_that_they_have_no_insides(gm):
    saved = replace(gm, side=replace(gm.side, run=Run(gm.side.found)))
    views = [draw_step(saved, Step(Kind.QUERIES)), draw_encoder(saved), draw_sampling(saved)]
    for view in [*views, draw_gate(saved, ""), draw_memory(saved, "")]:
        assert "results file" in view.words


def test_a_class_name_stays_text_in_a_table():
    markup = '"><img src=x onerror=alert(1)>'
    assert "<img" not in table([markup], {markup: [markup, (markup, 0.5)]})
