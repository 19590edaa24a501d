"""No switch is a no-op: with shared weights copied across, neighbouring rows differ."""

from functools import lru_cache
from itertools import pairwise

import pytest
import torch

from dronedet_core.models.build import build_model
from dronedet_core.models.presets import ABLATIONS, PRESETS, named_config
from dronedet_core.training.objective import Objective
from dronedet_core.training.recipes import recipe_for
from dronedet_core.training.targets import Targets

GM_CHAINS = [
    "table4-baseline table4-fcaf table4-fcaf-cas table4-fcaf-cas-bbs table4-fcaf-cas-bbs-gre "
    "table4-all",
    "table4-fcaf-gre table4-fcaf table4-fcaf-bbs table4-fcaf-cas-bbs table4-fcaf-cas-bbs-memory "
    "table4-all table5-fpn",
    "table6-none table6-32 table6-64 table6-128",
    "table6-64 table6-mixed",
    "table7-100 table7-200 table7-300 table7-600",
    "figure8-0.25 figure8-0.5 figure8-1 figure8-2 figure8-4",
]
DRONE_CHAINS = [
    "table5-p3-p5 table5-p4-p5 table5-p5 table5-baseline baseline-p2",
    "table6-a table6-b table6-c table6-d",
]
NEIGHBOURS = [
    (f"{preset}:{first}", f"{preset}:{second}")
    for preset in ABLATIONS
    for chain in (GM_CHAINS if preset.startswith("gm") else DRONE_CHAINS)
    for first, second in pairwise(chain.split())
]


@lru_cache(2)
def model_of(name):
    return build_model(named_config(name), 2)


def image_for(name):
    side = 288 if "nano" in name else 128  # large enough for nano's query counts to differ
    return torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def make_half_of_the_tokens_centres(name, model):
    """BBS's ratio matters only while both of its queues last."""
    head = model.encoder.filter.geometry.mlp.layers[-1]
    head.weight[1:], head.bias[1:] = 0, 0
    offset = model.train()(image_for(name)).encoded.filtering.geometry.offset
    head.bias[0] += 0.25 - offset[..., 0].median()


@torch.no_grad()
def behaviour(name, model):
    """Scores and the salience loss."""
    config = named_config(name)
    recipe = recipe_for(name, config).changed({"denoising_queries": 0})
    targets = Targets.of(
        [torch.tensor([[10.0, 12, 40, 30], [50, 40, 56, 46]])], [torch.tensor([0, 1])]
    )
    terms, outputs = Objective(model.train(), recipe, 2, config.width)(image_for(name), targets)
    return outputs.final.logits, terms.get("salience", torch.zeros(()))


def differ(first, second):
    return any(
        a.shape != b.shape or not torch.allclose(a, b, atol=1e-4)
        for a, b in zip(first, second, strict=True)
    )


@pytest.mark.parametrize(("first", "second"), NEIGHBOURS)
@torch.no_grad()
def test_neighbouring_rows_differ(first, second):
    torch.manual_seed(0)
    source, target = model_of(first), model_of(second)
    for parameter in source.parameters():
        if not parameter.any():  # a layer at zero would hide whatever comes before it
            parameter.normal_(std=0.05)
    if getattr(named_config(first).encoder, "bbs", False):
        make_half_of_the_tokens_centres(first, source)
    ours = target.state_dict()
    for name, theirs in source.state_dict().items():
        if name in ours and ours[name].ndim == theirs.ndim:
            shared = tuple(
                slice(min(sizes)) for sizes in zip(ours[name].shape, theirs.shape, strict=True)
            )
            ours[name][shared] = theirs[shared]
    before = behaviour(first, source)
    assert not differ(before, behaviour(first, source)), "the comparison must be able to find a tie"
    assert differ(before, behaviour(second, target))


@pytest.mark.parametrize("size", ["", "-nano"])
def test_the_tables_begin_at_the_baseline_and_end_at_the_model(size):
    rows = ABLATIONS[f"gm-detr{size}"]
    assert len({config for row, config in rows.items() if row.startswith("table4")}) == 9
    assert rows["table4-baseline"] == PRESETS[f"salience-detr{size}"]
    for row in ("table4-all", "table5-fcaf", "table6-64", "table7-300", "figure8-1"):
        assert rows[row] == PRESETS[f"gm-detr{size}"]
    widths = [rows[f"table6-{n}"].decoder.memory.compressed for n in (32, 64, 128)]
    assert widths == ([6, 12, 24] if size else [32, 64, 128])
