"""The kit that the notebooks share."""

import io

import ipywidgets
import numpy as np
import pytest
import torch
from PIL import Image
from pydantic_core import to_json

from dronedet_core import Detector
from dronedet_core.analysis.ablations import Ablations
from dronedet_core.analysis.study_results import Measured, StudyResults
from dronedet_core.data.simulated import simulate_stills, write_scenes
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.errors import InputError
from dronedet_core.widgets import Lesson, check, listings
from dronedet_core.widgets.exercises import RIGHT
from dronedet_core.widgets.panels import Panel


@pytest.fixture
def said(monkeypatch):
    texts = []
    monkeypatch.setattr(listings, "display", lambda markdown: texts.append(markdown.data))
    return texts


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (None, "Not tried"),
        ([0, 2], RIGHT),
        (torch.tensor([0, 2.00001], requires_grad=True), RIGHT),
        ([0, 2.5], "off by up to 0.5"),
        ([np.nan, 2], "Not yet"),
        ([[0, 2]], "(1, 2), and should be (2,)"),  # it would broadcast
        (0, "(), and should be (2,)"),  # zero is an answer
    ],
)
def test_check_gives_one_verdict(said, answer, words):
    check(answer, np.array([0, 2]))
    [verdict] = said
    assert words in verdict


@pytest.mark.parametrize(("error", "kind"), [(InputError, ""), (ValueError, "ValueError: ")])
def test_a_panel_shows_an_error_as_text_in_place_of_its_picture_and_recovers(error, kind):
    def draw(width):
        if width == 3:
            raise error("<img src=x onerror=alert(1)>")
        return Image.new("L", (width, 1))

    slider = ipywidgets.IntSlider(1)
    panel = Panel(draw, {"width": slider})
    panel.render()
    slider.value = 3
    assert panel.message.value == f"<b>{kind}&lt;img src=x onerror=alert(1)&gt;</b>"
    assert panel.picture.layout.display == "none"
    slider.value = 5
    assert not panel.message.value and panel.picture.layout.display is None
    assert Image.open(io.BytesIO(panel.picture.value)).width == 5


def test_work_behind_a_button_waits_for_the_click():
    calls, slider = [], ipywidgets.IntSlider(1)
    panel = Panel(lambda n: calls.append(n) or Image.new("L", (1, 1)), {"n": slider}, "Go")
    slider.value = 2
    assert not calls
    panel.button.click()
    assert calls == [2] and not panel.message.value


def test_a_lesson_uses_the_readers_checkpoint_unless_it_lacks_the_part(tmp_path, said):
    Detector.create("fast-detr", ["kite"]).save(path := tmp_path / "own.safetensors")
    lesson = Lesson(checkpoint=path)
    assert lesson.detector("gm-detr-nano-sky").classes == ["kite"] and not said
    shipped = lesson.detector("gm-detr-nano-sky", lambda config: config.decoder.memory)
    assert shipped.name == "gm-detr-nano-sky" and "gm-detr-nano-sky" in said[0]


def test_a_lesson_shows_only_those_of_the_readers_frames_that_hold_objects(tmp_path):
    empty, full = (
        list(simulate_stills(0, 2, SceneSettings(drones=n, width=96, height=64))) for n in (0, 2)
    )
    write_scenes(empty + full, tmp_path / "mixed", clip=False)
    lesson = Lesson(data=tmp_path / "mixed/labels.json")
    assert len(lesson.dataset.frames) == 4
    for seed in range(3):
        assert np.array_equal(lesson.frame(seed, drones=9).read()[..., 0], full[seed % 2].pixels)

    write_scenes(empty, tmp_path / "empty", clip=False)
    with pytest.raises(InputError, match="no labelled object"):
        Lesson(data=tmp_path / "empty/labels.json").frame()


def write_study(folder, name, **rows):
    """Each row is its seeds' points, which serve as AP and as class confusion alike."""

    def run(points):
        scores = dict.fromkeys(["AP", "AP50", "AP_common", "proposal_AP"], points / 100)
        costs = dict.fromkeys(["parameters", "gflops", "milliseconds", "training_seconds"], 1)
        return Measured(**scores, **costs, modules={"class_confusion": points / 100})

    runs = {row: list(map(run, seeds)) for row, seeds in rows.items()}
    (folder / f"{name}.json").write_bytes(to_json(StudyResults(name, "made up", False, 1, runs)))


@pytest.mark.parametrize(
    ("after", "score", "change", "spread", "verdict"),
    [
        ([34, 34, 34], "AP_common", 3, 2, "better"),
        ([28, 28, 28], "AP_common", -3, 2, "worse"),
        ([32, 32, 32], "AP_common", 1, 2, "no measurable effect"),
        ([32, 33, 37], "AP_common", 3, 5, "no measurable effect"),  # the wider range counts
        ([34, 34, 34], "class_confusion", 3, 2, "worse"),
        ([28, 28, 28], "class_confusion", -3, 2, "better"),
    ],
)
def test_an_effect_must_exceed_the_spread_of_seeds(tmp_path, after, score, change, spread, verdict):
    write_study(tmp_path, "gm-table4", before=[30, 31, 32], after=after, other=[0, 50, 99])
    effect = Ablations(tmp_path).effect("gm-table4", "before", "after", score)
    assert (effect.change, effect.spread) == pytest.approx((change, spread))
    assert effect.verdict == verdict and verdict in str(effect)


def test_one_seed_borrows_the_widest_spread_of_its_own_papers_main_table(tmp_path):
    write_study(tmp_path, "gm-table4", steady=[30, 31], unsteady=[30, 34])
    write_study(tmp_path, "drone-table6", steady=[30, 31])
    verdicts = {"gm-table5": "no measurable effect", "drone-table5": "better"}
    for study, verdict in verdicts.items():
        write_study(tmp_path, study, before=[30], after=[33])
        assert Ablations(tmp_path).effect(study, "before", "after").verdict == verdict
