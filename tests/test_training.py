import csv
import math
from pathlib import Path

import pytest
import torch
from PIL import Image
from scenes import write_coco

from dronedet_core import Detector
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.models.deformable_attention import PointSampler
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.loop import train
from dronedet_core.training.objective import Objective
from dronedet_core.training.plan import Length, make_plan, run_length
from dronedet_core.training.recipes import RECIPES
from dronedet_core.training.trainer import MovingAverage, Trainer

QUICK = {"recipe.size": 64, "recipe.batch_size": 4}


@pytest.fixture
def dataset(tmp_path):
    return open_dataset(write_coco(tmp_path / "data", 16))


def quick_run(dataset, out, model="rt-detr-nano", **options):
    return train(dataset, out, model, **{"steps": 3, "changes": QUICK, "device": "cpu"} | options)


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


def test_a_batch_of_one_small_crop_trains_down_to_stride_64(dataset, tmp_path):
    changes = QUICK | {"recipe.batch_size": 1}
    detector = quick_run(dataset, tmp_path / "run", "salience-detr-nano", changes=changes)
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


def test_continuing_a_run_that_began_at_random_leaves_its_backbone_free(dataset, tmp_path):
    changes = QUICK | {"width": 32, "backbone.width": 8, "neck.blocks": 1}
    quick_run(dataset, tmp_path / "run", "gm-detr", changes=changes, steps=1)
    plan = make_plan(dataset, None, {}, tmp_path / "run", seed=0)
    assert plan.pretrained == set(plan.model.state_dict())
    groups = plan.trainer(torch.device("cpu")).optimiser.param_groups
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


def test_a_cut_image_is_skipped_in_training_and_refused_in_validation(tmp_path, caplog):
    labels, image = write_coco(tmp_path, 4), tmp_path / "images/0.png"
    image.write_bytes(image.read_bytes()[:900])
    dataset = open_dataset(labels)
    assert quick_run(dataset, tmp_path / "run").header.training["steps"] == 3
    assert caplog.text.count("0.png cannot be read") == 1
    with pytest.raises(InputError, match=r"0\.png cannot be read"):
        quick_run(dataset, tmp_path / "other", validation=dataset)
    assert not (tmp_path / "other").exists()


def test_a_missing_image_is_named_before_work_starts(tmp_path):
    labels = write_coco(tmp_path)
    (tmp_path / "images/5.png").unlink()
    with pytest.raises(InputError, match=r"5\.png does not exist"):
        quick_run(open_dataset(labels), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("trouble", ["diverges", "interrupted"])
def test_a_run_that_stops_early_keeps_its_last_good_weights(
    dataset, tmp_path, monkeypatch, trouble
):
    step = Trainer.step

    def troubled(self, images, targets, progress):
        if self.steps == 4 and trouble == "interrupted":
            raise KeyboardInterrupt
        return step(self, images * math.nan if self.steps == 4 else images, targets, progress)

    monkeypatch.setattr(Trainer, "step", troubled)
    with pytest.raises((InputError, KeyboardInterrupt)) as stopped:
        quick_run(dataset, tmp_path / "run", steps=50)
    assert ("predictions" in str(stopped.value)) == (trouble == "diverges")
    assert Detector.load(tmp_path / "run").header.training["steps"] == 4


def test_the_length_of_a_run():
    assert run_length(RECIPES["crop"], 100, None, None, None) == Length(seconds=300)
    assert run_length(RECIPES["drone-detr"], 10, None, None, None) == Length(steps=500)
    assert run_length(RECIPES["drone-detr"], 10, 0.5, None, None) == Length(seconds=30)
    assert run_length(RECIPES["crop"], 100, None, None, 2) == Length(steps=17)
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
    groups = Trainer(Objective(model, recipe, 1, 48), recipe, pretrained).optimiser.param_groups
    settings = {p: (g["full_rate"], g["weight_decay"]) for g in groups for p in g["params"]}
    assert settings[model.backbone.stem[0].conv.weight] == pytest.approx((rate, 1e-4))
    assert settings[model.neck.levels[0].norm.weight] == (1e-4, 0)
