"""`dronedet ablate`."""

import csv

import pytest
import torch
from scenes import write_coco

from dronedet_core import Detector
from dronedet_core.analysis.scores import score
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.models.presets import ABLATIONS, named_config
from dronedet_core.training import ablation
from dronedet_core.training.batches import Batches
from dronedet_core.training.plan import make_plan, settle
from dronedet_core.training.recipes import RECIPES
from dronedet_core.training.studies import STUDIES, UNAIDED, named_study
from dronedet_core.training.trainer import Trainer

SMALL = {"recipe.batch_size": 2, "recipe.size": 64}


@pytest.fixture
def data(tmp_path):
    write_coco(tmp_path / "data", 2, "val.json", first_seed=50)
    return write_coco(tmp_path / "data").parent


@pytest.fixture
def batches(monkeypatch):
    """The images of every step that is taken."""
    seen, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *a: seen.append(a[1]) or step(*a))
    return seen


def run(study, data, out, **options):
    sets = [open_dataset(data, split) for split in ("train", "val")]
    return ablation.run_studies([study], *sets, out, 2, **options)[0]


@pytest.mark.parametrize("size", ["nano", "paper"])
def test_the_studies_hold_every_row_and_give_each_the_same_recipe(size):
    studies = [named_study(name, size) for name in STUDIES]
    presets = [name for name in ABLATIONS if name.endswith("-nano") == (size == "nano")]
    models = {row.model for study in studies for row in study.rows}
    configs = {config for preset in presets for config in ABLATIONS[preset].values()}
    rows = [row for study in studies for row in study.rows]
    assert {named_config(row.model).changed(row.scored_with) for row in rows} == configs
    assert len(models) == len(set(map(named_config, models)))  # so a shared row has one run
    for study in studies:
        assert len({settle(row.model, row.changes)[1] for row in study.rows}) == 1


def test_rows_see_the_same_batches_and_are_never_run_twice(data, tmp_path, batches):
    first = named_study("fast-detr", changes=SMALL, variants=[{"decoder.layers": 1}])
    results = run(first, data, tmp_path / "out")
    assert len(batches) == 4 and batches[0].equal(batches[2]) and batches[1].equal(batches[3])
    whole, shallow = (runs[0] for runs in results.rows.values())
    assert whole.parameters > shallow.parameters and whole.gflops > shallow.gflops

    second = named_study("fast-detr", changes=SMALL, variants=[{"width": 40}])
    assert run(second, data, tmp_path / "out").rows["as it is"] == [whole]
    assert len(batches) == 6
    assert len(list((tmp_path / "out").glob("*.csv"))) == 2


def test_a_stopped_study_goes_on_and_other_data_is_refused(data, tmp_path, batches, monkeypatch):
    study = named_study("fast-detr", changes=SMALL, variants=[{"decoder.layers": 1}])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ablation, "measure", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        run(study, data, tmp_path / "out")
    run(study, data, tmp_path / "out")
    assert len(batches) == 4
    write_coco(data, 3, "val.json", first_seed=60)
    with pytest.raises(InputError, match="other validation data"):
        run(study, data, tmp_path / "out")


def test_a_slip_in_the_last_row_costs_no_training(data, tmp_path, batches):
    with pytest.raises(InputError, match="no setting"):
        run(named_study("fast-detr", variants=[{"decoder.lairs": 1}]), data, tmp_path / "out")
    with pytest.raises(InputError, match="gm-table4"):
        named_study("table9")
    assert not batches and not (tmp_path / "out").exists()


def test_the_command_writes_what_eval_gives(data, tmp_path, dronedet):
    settings = " ".join(f"--set={key}={value}" for key, value in SMALL.items())
    out, row = tmp_path / "out", "decoder.layers=1"
    status, shown, _ = dronedet(
        f"ablate fast-detr data --out out --steps 50 --seeds 2 --row {row} {settings}"
    )
    assert status == 0
    (table,) = out.glob("*.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(each["row"], each["seed"]) for each in rows] == [
        (name, seed) for name in ("as it is", row) for seed in "01"
    ]
    folder = out / "runs" / named_study("fast-detr", "nano", SMALL, [{}]).rows[0].folder_name(50, 1)
    detector, val = Detector.load(folder), open_dataset(data)
    found = [detector.predict(frame.read(), 0.001) for frame in val.frames]
    assert float(rows[1]["AP50"]) == score(found, val)["AP50"] > 0
    assert "2 seeds" in shown and shown.strip() == table.with_suffix(".md").read_text().strip()
    assert table.with_suffix(".png").stat().st_size


def test_the_query_counts_of_a_nano_model_share_one_run(data, tmp_path, batches):
    rows = run(named_study("gm-table7", changes=SMALL), data, tmp_path / "out").rows
    assert len(batches) == 2
    assert rows["10"][0].gflops < rows["600"][0].gflops


def test_runs_side_by_side_give_the_scores_of_runs_in_turn(data, tmp_path):
    study = named_study("fast-detr", changes=SMALL, variants=[{"decoder.layers": 1}])
    together, in_turn = (run(study, data, tmp_path / str(jobs), jobs=jobs) for jobs in (2, 1))
    assert [runs[0].parameters for runs in together.rows.values()] == [
        runs[0].parameters for runs in in_turn.rows.values()
    ]
    for folder in (tmp_path / "1/runs").iterdir():
        ours, theirs = (
            Detector.load(tmp_path / jobs / "runs" / folder.name).model.queries.classify.bias
            for jobs in "21"
        )
        assert ours.allclose(theirs, atol=1e-3)


@pytest.mark.parametrize("name", UNAIDED)
def test_an_aid_that_is_off_changes_the_loss_and_the_proposals_still_learn(name, data):
    dataset, (table, compared, _) = open_dataset(data, "train"), UNAIDED[name]
    unaided = named_study(name, changes=SMALL).rows
    assert [row.name for row in unaided] == list(compared)
    aided = next(row for row in named_study(table, changes=SMALL).rows if row.name == compared[1])
    losses = []
    for row in (aided, unaided[1]):
        plan = make_plan(dataset, row.model, row.changes, None, 0)
        batch = Batches(dataset, plan.recipe, plan.header.preprocessing, 0)[0]
        losses.append(plan.trainer(torch.device("cpu")).step(*batch, 0.5)["loss"])
        assert plan.model.queries.classify.weight.grad.any()
    assert plan.model.queries.relate is None or losses[0] != pytest.approx(losses[1])


def test_a_run_under_other_defaults_joins_no_table(data, tmp_path, monkeypatch):
    study = named_study("fast-detr", changes=SMALL, variants=[{}])
    run(study, data, tmp_path / "out")
    monkeypatch.setitem(RECIPES, "crop", RECIPES["crop"].changed({"rate": 1e-3}))
    with pytest.raises(InputError, match="other defaults"):
        run(study, data, tmp_path / "out")


def test_deformable_taps_learn_more_slowly_than_the_rest(data):
    plan = make_plan(open_dataset(data, "train"), "drone-detr-nano", SMALL, None, 0)
    batch = Batches(open_dataset(data, "train"), plan.recipe, plan.header.preprocessing, 0)[0]
    plan.trainer(torch.device("cpu")).step(*batch, 0.2)
    taps = [p for name, p in plan.model.named_parameters() if "offset_and_mask" in name]
    ordinary = plan.model.queries.locate.weight.abs().max()  # both start at zero
    assert 0 < max(each.abs().max() for each in taps) < ordinary / 10
