import pytest
import torch
from torch.testing import assert_close

from dronedet_core import Detector
from dronedet_core.analysis.catalogue import count_gflops
from dronedet_core.errors import InputError
from dronedet_core.models.build import build_model, count_parameters
from dronedet_core.models.config import SparseEncoderConfig, TopDownConfig
from dronedet_core.models.presets import ABLATIONS, PRESETS, named_config
from dronedet_core.training.objective import Objective
from dronedet_core.training.recipes import recipe_for
from dronedet_core.training.targets import Targets
from dronedet_core.training.trainer import Trainer

ROWS = [f"{preset}:{row}" for preset, rows in ABLATIONS.items() for row in rows]
DISTINCT = list({named_config(name): name for name in [*ROWS, *PRESETS]}.values())


@pytest.mark.parametrize(
    ("row", "millions", "gflops"),
    [
        ("table5-baseline", 20.09, 59.0),
        ("table5-p5", 13.62, 54.0),
        ("table5-p4-p5", 12.00, 49.0),
        ("table5-p3-p5", 11.60, 44.0),
        ("table6-a", 20.09, 59.0),
        ("table6-b", 11.08, 71.4),
        ("table6-c", 16.03, 92.4),
        ("table6-d", 20.64, 228.1),
    ],
)
def test_drone_detr_rows_have_the_size_of_their_live_layers(row, millions, gflops):
    config = named_config(f"drone-detr:{row}")
    assert count_parameters(config, 10) / 1e6 == pytest.approx(millions, rel=1e-3)
    # Those figures project every token in each decoder layer; we project 300 queries' samples.
    tokens = 34_000 if row == "table6-d" else 8_400
    saved = 2 * 3 * (tokens - 300) * 256**2 / 1e9
    if config.encoder.fusion == "repvgg":  # and each block's 1×1 branch is folded into its 3×3
        saved += 2 * 3 * 128**2 * (80**2 + 2 * 40**2 + 20**2) / 1e9
    assert count_gflops(config, 10, 640, 640) + saved == pytest.approx(gflops, rel=0.01)


def test_salience_detr_and_gm_detr_have_their_stated_sizes():
    assert count_parameters(PRESETS["salience-detr"], 5) == pytest.approx(55.75e6, rel=0.01)
    assert count_parameters(PRESETS["gm-detr"], 5) == pytest.approx(53.8e6, rel=0.03)
    assert count_parameters(PRESETS["gm-detr"], 5) == pytest.approx(55.08e6, rel=0.002)


@pytest.mark.parametrize("name", [name for name in DISTINCT if "-nano" in name])
def test_nano_models_are_small(name):
    config = named_config(name)
    assert config.width >= 48
    assert count_parameters(config, 10) <= 1_500_000


@pytest.mark.parametrize("name", DISTINCT)
def test_every_row_learns_in_every_parameter_and_survives_saving(name, tmp_path):
    torch.manual_seed(0)
    detector = Detector.create(name, ["drone", "bird"], "cpu")
    config = detector.header.config
    recipe = recipe_for(name, config).changed({"warmup_steps": 0, "bf16": False})
    trainer = Trainer(Objective(detector.model, recipe, 2, config.width), recipe, False)
    boxes = torch.tensor([[10.0, 12, 22, 20], [40, 30, 46, 36], [20, 8, 90, 60]])
    targets = Targets.of([boxes, boxes[:1]], [torch.tensor([0, 1, 0]), torch.tensor([1])])
    images = torch.rand(2, 3, 64, 96)
    for _ in range(2):  # layers that start at zero block the first step's gradient
        trainer.step(images, targets, 0.5)
    named = trainer.objective.named_parameters()
    assert [name for name, p in named if p.grad is None or not p.grad.any()] == []

    detector.save(tmp_path / "saved.safetensors")
    loaded = Detector.load(tmp_path / "saved.safetensors", "cpu")
    assert loaded.header == detector.header
    with torch.no_grad():
        assert_close(
            loaded.model(images).final, detector.model.eval()(images).final, atol=0, rtol=0
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decoder.lairs": 2}, "no setting 'decoder.lairs'; choose from layers"),
        ({"width.more.still": 2}, "no setting"),
        ({"heads": 5}, "cannot be split among 5 heads"),
        ({"decoder.layers": 10**6}, "decoder.layers"),
        ({"encoder.fusion": "sum"}, "edf-fam"),
        ({"neck": TopDownConfig()}, "gives only one"),
        ({"encoder": SparseEncoderConfig()}, "3 levels, and each needs a level share"),
        ({"backbone.width": 4096}, "parameters; the limit"),
    ],
)
def test_settings_that_make_no_sense_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        build_model(PRESETS["rt-detr"].changed(changes), 1)


@pytest.mark.parametrize("name", ["drone", "drone-detr:table9", "rt-detr:table6-a"])
def test_unknown_names_are_refused(name):
    with pytest.raises(InputError, match=r"no (model|row)"):
        named_config(name)
