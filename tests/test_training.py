import copy
import csv
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from runs import QUICK, quick_run
from safetensors.torch import load_file
from scenes import write_coco
from torch.testing import assert_close

from dronedet_core import Detector
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.models.deformable_attention import PointSampler
from dronedet_core.models.presets import PRESETS
from dronedet_core.training import history, run
from dronedet_core.training.objective import Objective
from dronedet_core.training.plan import Length, make_plan, run_length
from dronedet_core.training.recipes import RECIPES
from dronedet_core.training.trainer import MovingAverage, Trainer
from dronedet_core.training.validation import Verdict


@pytest.fixture
def dataset(tmp_path):
    return open_dataset(write_coco(tmp_path / "data", 16))


@pytest.mark.parametrize("model", [name for name in PRESETS if "nano" in name])
def test_a_nano_model_learns_to_find_spots_that_it_has_not_seen(dataset, tmp_path, model):
    unseen = open_dataset(write_coco(tmp_path / "data", 6, "val.json", first_seed=100))
    quick_run(dataset, tmp_path / "run", model, steps=120, validation=unseen)
    with (tmp_path / "run/curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows[-1]["step"] == "120"
    assert float(rows[-1]["AP50"]) > 0.9
    assert sum(bool(row["proposal_AP"]) for row in rows) == 5
    with Image.open(tmp_path / "run/curves.png") as picture:
        assert picture.width > 1000

    detector = Detector.load(tmp_path / "run")
    assert detector.header.classes == dataset.classes
    assert detector.header.training["steps"] == 120
    assert 15 <= sum(len(detector.predict(frame.read())) for frame in unseen.frames) <= 21


@pytest.mark.parametrize(("batch", "parts"), [(1, 1), (3, 2), (2, 5)])
def test_a_lone_small_crop_trains_down_to_stride_64(dataset, tmp_path, batch, parts):
    options = {"changes": QUICK | {"recipe.batch_size": batch}, "accumulate": parts}
    detector = quick_run(dataset, tmp_path / "run", "salience-detr-nano", **options)
    assert detector.header.training["steps"] == 3


def test_a_seed_fixes_the_weights(dataset, tmp_path):
    weights = [
        quick_run(dataset, tmp_path / name, seed=seed).model.backbone.stem[0].conv.weight
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    ]
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])


@pytest.mark.parametrize(("model", "schedule"), [("drone-detr", "cosine"), ("gm-detr", "step")])
def test_a_paper_recipe_runs_through_the_same_loop(dataset, tmp_path, model, schedule):
    changes = QUICK | {"width": 32, "backbone.width": 8}
    detector = quick_run(dataset, tmp_path / "run", model, changes=changes)
    assert detector.header.preprocessing.size == 64
    assert detector.header.training["recipe"]["schedule"] == schedule
    assert "denoising" in (tmp_path / "run/curves.csv").read_text()


def test_fine_tuning_takes_the_model_from_the_checkpoint_and_the_classes_from_the_data(tmp_path):
    dataset = open_dataset(write_coco(tmp_path, categories=[(90, "bird"), ("d", "drone")]))
    quick_run(dataset, tmp_path / "run", None, init="rt-detr-nano-sky")
    header = Detector.load(tmp_path / "run").header
    assert (header.preset, header.classes) == ("rt-detr-nano", dataset.classes)


@pytest.mark.parametrize(
    "categories",
    [[(40, "Bird")], [(9, "kite"), ("b", "bird"), (2**33, "drone"), (0, "bat"), (5, "plane")]],
)
def test_three_classes_are_fine_tuned_to_one_or_five(tmp_path, categories):
    three = write_coco(tmp_path / "three", categories=[(1, "drone"), (2, "plane"), (3, "bird")])
    source = quick_run(three, tmp_path / "first", "gm-detr-nano")
    labels = write_coco(tmp_path / "other", categories=categories)
    changes = QUICK | {"recipe.rate": 1e-9}
    quick_run(labels, tmp_path / "second", None, init=tmp_path / "first", changes=changes)
    (tmp_path / "first/model.safetensors").unlink()

    tuned = Detector.load(tmp_path / "second")
    assert {(c.id, c.name) for c in tuned.header.classes} == set(categories)
    assert tuned.predict(tmp_path / "other/images/0.png", 0).classes == tuned.header.classes
    ours, theirs = (each.model.queries.classify.weight for each in (tuned, source))
    bird = [name.lower() for name in tuned.classes].index("bird")
    assert len(ours) == len(categories)
    assert torch.allclose(ours[bird], theirs[source.classes.index("bird")], atol=1e-6)


def test_continuing_a_run_that_began_at_random_leaves_its_backbone_free(dataset, tmp_path):
    changes = QUICK | {"width": 32, "backbone.width": 8, "neck.blocks": 1}
    quick_run(dataset, tmp_path / "run", "gm-detr", changes=changes, steps=1)
    plan = make_plan(dataset, None, {}, tmp_path / "run", seed=0)
    assert plan.pretrained == set(plan.model.state_dict())
    groups = plan.trainer(torch.device("cpu")).optimisers[0].param_groups
    assert all(parameter.requires_grad for parameter in plan.model.parameters())
    slow = {p for group in groups if group["full_rate"] < 1e-4 for p in group["params"]}
    samplers = [module for module in plan.model.modules() if isinstance(module, PointSampler)]
    assert slow == {p for sampler in samplers for p in sampler.offsets.parameters()}


def test_a_run_is_never_overwritten(dataset, tmp_path):
    quick_run(dataset, tmp_path / "run")
    before = (tmp_path / "run/model.safetensors").read_bytes()
    with pytest.raises(InputError, match="already holds a run"):
        quick_run(dataset, tmp_path / "run", seed=5)
    assert (tmp_path / "run/model.safetensors").read_bytes() == before
    with pytest.raises(InputError, match="cannot be written"):
        quick_run(dataset, tmp_path / "run/curves.png/inner")


def test_curves_that_cannot_be_replaced_cost_a_warning_only(dataset, tmp_path, monkeypatch, caplog):
    replace = Path.replace

    def locked(scratch, path):
        if path.suffix == ".csv":
            raise PermissionError(13, "Access is denied", str(scratch))
        return replace(scratch, path)

    monkeypatch.setattr(Path, "replace", locked)
    quick_run(dataset, tmp_path / "run")
    assert Detector.load(tmp_path / "run").header.training["steps"] == 3
    assert f"{tmp_path / 'run/curves.csv'} could not be updated" in caplog.text


def test_a_cut_and_a_missing_image_are_named_once_and_cost_nothing_more(tmp_path, caplog):
    labels, image = write_coco(tmp_path, 6), tmp_path / "images/0.png"
    image.write_bytes(image.read_bytes()[:900])
    (tmp_path / "images/5.png").unlink()
    dataset = open_dataset(labels)
    caplog.clear()
    assert quick_run(dataset, tmp_path / "run", steps=6).header.training["steps"] == 6
    assert caplog.text.count("0.png cannot be read") == 1
    assert caplog.text.count("5.png does not exist") == 1


@pytest.mark.parametrize("side", ["training", "validation"])
@pytest.mark.parametrize("trouble", ["does not exist", "cannot be read"])
def test_a_set_with_most_images_bad_is_refused_before_any_step(
    dataset, tmp_path, monkeypatch, side, trouble
):
    labels = write_coco(tmp_path / "bad", 5)
    for image in sorted((tmp_path / "bad/images").iterdir())[2:]:
        image.write_bytes(image.read_bytes()[:900])
        if trouble == "does not exist":
            image.unlink()
    monkeypatch.setattr(Trainer, "step", None)
    data, validation = (labels, None) if side == "training" else (dataset, labels)
    with pytest.raises(InputError, match=rf"Most images .*\d\.png {trouble}"):
        quick_run(data, tmp_path / "new/run", validation=validation)
    assert not (tmp_path / "new").exists()


def test_validation_of_other_classes_is_refused_before_any_step(dataset, tmp_path, monkeypatch):
    other = write_coco(tmp_path / "other", categories=[(1, "car")])
    monkeypatch.setattr(Trainer, "step", None)
    with pytest.raises(InputError, match=r"spot.*car"):
        quick_run(dataset, tmp_path / "run", validation=other)


def test_start_up_and_a_short_run_read_few_images_of_a_large_set(dataset, tmp_path):
    reads, first = [], dataset.frames[0]
    frame = replace(first, read=lambda: reads.append(1) or first.read())
    quick_run(replace(dataset, frames=(frame,) * 5000), tmp_path / "run")
    assert len(reads) < 100


def test_a_long_run_is_scored_early_and_then_regularly():
    past, day, minutes = history.History(), Length(seconds=86400), []
    while past.progress(day) < 1:
        past.add({"loss": 1.0}, 30, day)
        if past.validation_due(day):
            past.validated = (past.steps, past.seconds)
            minutes.append(past.seconds / 60)
    assert minutes[:6] == [1, 2, 4, 8, 16, 31]
    assert max(np.diff(minutes)) == 15
    assert minutes[-1] == 1440


def test_the_best_model_is_kept_beside_the_last(dataset, tmp_path, monkeypatch):
    aps = iter([0.1, 0.6, 0.3, 0.5, 0.4])

    def scripted(*_):
        ap = next(aps)
        return Verdict(
            {"AP": ap, "AP50": ap, "proposal_AP": ap}, threshold=ap, final={}, seconds=[], pool=None
        )

    monkeypatch.setattr(run, "validate", scripted)
    quick_run(dataset, tmp_path / "run", steps=5, validation=dataset)
    best, last = (Detector.load(tmp_path / name) for name in ("run/best.safetensors", "run"))
    assert (best.header.training["steps"], best.header.training["AP"], best.threshold) == (
        2,
        0.6,
        0.6,
    )
    assert (last.header.training["steps"], last.header.training["AP"], last.threshold) == (
        5,
        0.4,
        0.4,
    )
    assert not torch.equal(best.model.queries.classify.weight, last.model.queries.classify.weight)


def test_black_hot_frames_train_the_same_model_as_their_white_hot_twins(tmp_path):
    white, black = (write_coco(tmp_path / name) for name in ("white", "black"))
    for path in (tmp_path / "black/images").iterdir():
        ImageOps.invert(Image.open(path)).save(path)
    plain = quick_run(white, tmp_path / "a")
    flipped = quick_run(black, tmp_path / "b", polarity="black-hot")
    assert_close(flipped.model.state_dict(), plain.model.state_dict(), atol=0, rtol=0)
    assert Detector.load(tmp_path / "b").header.training["polarity"] == "black-hot"


@pytest.mark.parametrize("saved_before", [False, True])
def test_a_run_that_diverges_keeps_its_last_good_weights(
    dataset, tmp_path, monkeypatch, saved_before
):
    step, good = Trainer.step, {}

    def troubled(self, images, targets, progress):
        good.update(copy.deepcopy(self.average.model.state_dict()))
        return step(self, images * math.nan if self.steps == 4 else images, targets, progress)

    monkeypatch.setattr(Trainer, "step", troubled)
    if saved_before:
        monkeypatch.setattr(run, "SAVE_GAP", (0, 0))
        monkeypatch.setattr(run, "SAVING_SHARE", math.inf)
    with pytest.raises(InputError, match=r"predictions .* no fault of the labels"):
        quick_run(dataset, tmp_path / "run", steps=50)
    kept = Detector.load(tmp_path / "run")
    assert kept.header.training["steps"] == 4
    assert_close(kept.model.state_dict(), good, atol=0, rtol=0)
    state = load_file(tmp_path / "run/resume.safetensors")
    assert all(tensor.isfinite().all() for tensor in state.values())


def test_weights_that_a_step_ruined_are_never_saved_and_free_the_folder(dataset, tmp_path):
    with pytest.raises(InputError, match="predictions"):
        quick_run(dataset, tmp_path / "run", steps=1, changes=QUICK | {"recipe.rate": 1e30})
    assert not (tmp_path / "run").exists()


def test_the_length_of_a_run():
    assert run_length(RECIPES["crop"], 100, None, None, None) == Length(seconds=300)
    assert run_length(RECIPES["drone-detr"], 10, None, None, None) == Length(steps=500)
    assert run_length(RECIPES["drone-detr"], 10, 0.5, None, None) == Length(seconds=30)
    assert run_length(RECIPES["crop"], 100, None, None, 2) == Length(steps=9)  # 200 crops in 24s
    for bad in [(1, 5, None), (0, None, None), (None, -3, None), (math.nan, None, None)]:
        with pytest.raises(InputError, match="positive"):
            run_length(RECIPES["crop"], 100, *bad)


def test_schedules():
    paper, crop = RECIPES["drone-detr"], RECIPES["crop"]
    assert paper.rate_factor(999, 0.001) == pytest.approx(0.5, abs=0.001)
    assert paper.rate * paper.rate_factor(10**6, 1) == pytest.approx(1e-5)
    assert RECIPES["rt-detr"].rate_factor(20, 0.1) == 1, "warm-up ends within a short run"
    assert [RECIPES["gm-detr"].rate_factor(9999, at) for at in (0.8, 0.85)] == [1, 0.1]
    factors = [crop.rate_factor(1000, progress) for progress in (0.1, 0.4, 0.7, 1)]
    assert factors == pytest.approx([1, 1, 0.5, 0], abs=0.011)


def test_the_moving_average_ramps_up_and_covers_norm_statistics():
    model = torch.nn.BatchNorm1d(1)
    average = MovingAverage(model, decay=0.9, ramp=10)
    model.bias.data += 1
    model.running_mean += 1
    average.update(steps=10)
    expected = 1 - 0.9 * (1 - math.exp(-1))
    assert average.model.bias.item() == average.model.running_mean.item() == pytest.approx(expected)


@pytest.mark.parametrize(("pretrained", "rate"), [(True, 1e-5), (False, 1e-4)])
def test_only_a_pretrained_backbone_learns_slowly_and_norms_never_decay(pretrained, rate):
    model, recipe = Detector.create("rt-detr-nano", ["drone"]).model, RECIPES["rt-detr"]
    groups = Trainer(Objective(model, recipe, 1, 48), recipe, pretrained).optimisers[0].param_groups
    settings = {p: (g["full_rate"], g["weight_decay"]) for g in groups for p in g["params"]}
    assert settings[model.backbone.stem[0].conv.weight] == pytest.approx((rate, 1e-4))
    assert settings[model.neck.levels[0].norm.weight] == (1e-4, 0)
