"""Two models on one stressed image, and the chart of their curves."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageColor

from dronedet_core.analysis.comparison import (
    Comparison,
    Model,
    SavedResults,
    Side,
    Subject,
    open_contender,
)
from dronedet_core.analysis.stress import Stress, stressed_pixels
from dronedet_core.analysis.stress_comparison import Stressed
from dronedet_core.analysis.stress_curves import Curve
from dronedet_core.data.reading import Reading
from dronedet_core.data.simulated import simulated_dataset
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.plots.side_by_side import SIDE_COLOURS
from dronedet_core.plots.stress_charts import SideCurves, describe, draw_stress_curves, point_at

STRESS = Stress(distance=2, noise=3, inverted=True)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    saved = tmp_path_factory.mktemp("saved") / "results.json"
    saved.write_text('[{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5], "score": 1}]')
    scene = simulate_still(1, SceneSettings("formation-shapes", "sky", 8, 256, 192, (12, 16)))
    subject = Subject(simulated_dataset([scene]), 0, Reading("black-hot"))
    model = open_contender("rt-detr-nano-sky")
    run = model.run(subject)
    sides = Side("A", SavedResults("saved", saved), 0.3, run), Side("B", model, 0.3, run)
    return Comparison(subject, sides, "centre")


def test_a_model_sees_the_stressed_image_once_and_saved_results_never(clean, monkeypatch):
    assert Stressed(clean.subject, Stress()).comparison(clean) is clean
    stressed = Stressed(clean.subject, STRESS)
    (side,) = stressed.comparison(clean).sides
    expected = side.contender.detector.predict(stressed_pixels(clean.subject.pixels, STRESS), 0.3)
    assert side.letter == "B" and len(expected) and (side.found.boxes == expected.boxes).all()
    monkeypatch.delattr(Model, "detect")
    strict = replace(clean, sides=tuple(replace(each, threshold=1) for each in clean.sides))
    assert not len(stressed.comparison(strict).sides[0].found)


def test_the_magnified_spot_follows_its_object_into_the_distance(clean):
    stressed = Stressed(clean.subject, STRESS)
    near, far = (s.frame.objects.boxes[0, :2] for s in (clean.subject, stressed.subject))
    assert stressed.moved(tuple(near)) == pytest.approx(far)
    assert stressed.moved(tuple(far), back=True) == pytest.approx(near)


def test_a_stress_is_named_by_what_it_changes():
    assert describe(Stress()) == "no stress"
    assert describe(STRESS) == "distance ×2, noise σ 3, inverted"


@pytest.mark.parametrize("simulated", [False, True])
def test_a_click_on_the_highest_point_names_it(simulated):
    def curve(name, *recall):
        values = [0, 4, 8][: len(recall)]
        return Curve(name, name, values, np.array(recall), np.zeros(len(recall)), None)

    sides = [
        SideCurves("A", "$x^2$" * 99, [curve("blur", 0, np.nan, 0.2), curve("noise", 0.1, 0.9, 0)]),
        SideCurves("B", "cancelled", [curve("blur", 1)]),
    ]
    picture = draw_stress_curves(sides, "title", simulated)
    rows, columns = np.nonzero(
        (np.array(picture)[80:] == ImageColor.getrgb(SIDE_COLOURS["A"])).all(-1)
    )
    spot = picture.info["layout"].spot_at(columns[0], rows[0] + 80)
    assert point_at(sides, spot, simulated) == ("noise", 4)
    assert point_at(sides, (5, 5), simulated) is None
