import pytest
import torch
from torch.testing import assert_close

from dronedet_core.models.build import build_model
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.denoising import Denoiser
from dronedet_core.training.targets import Targets

SMALL_PAPER_MODEL = PRESETS["rt-detr"].changed(
    {"width": 32, "backbone.width": 8, "encoder.hidden": 32, "decoder.hidden": 32}
)
SMALL_GM_DETR = PRESETS["gm-detr"].changed({"width": 32, "backbone.width": 8, "neck.blocks": 1})
MODELS = [SMALL_PAPER_MODEL, SMALL_GM_DETR, PRESETS["drone-detr-nano"], PRESETS["gm-detr-nano"]]


def stirred(config, classes=2):
    """A model whose zero-initialised layers do something."""
    torch.manual_seed(0)
    model = build_model(config, classes).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize(
    ("width", "height", "count"), [(640, 512, 300), (1280, 512, 600), (128, 128, 24), (32, 32, 21)]
)
def test_nano_queries_follow_the_area_within_their_limits(width, height, count):
    with torch.no_grad():
        outputs = stirred(PRESETS["rt-detr-nano"])(torch.rand(1, 3, height, width))
    assert len(set(outputs.selection.chosen[0].tolist())) == count


def test_only_local_maxima_keep_their_score():
    with torch.no_grad():
        outputs = stirred(PRESETS["rt-detr-nano"], 1)(torch.rand(1, 3, 32, 32))
    selection, cells = outputs.selection, outputs.encoded.grid.cells
    logits = selection.token_logits[0, :, 0]
    for query, token in enumerate(selection.chosen[0]):
        near = (cells[:, 2] == cells[token, 2]) & (
            (cells - cells[token]).abs().amax(1) <= cells[token, 2]
        )
        penalty = 5.0 * (logits[near].max() > logits[token])
        assert_close(selection.proposals.logits[0, query, 0], logits[token] - penalty)


def test_the_first_anchor_side_is_a_setting():
    for share in (0.05, 0.005):
        model = build_model(SMALL_PAPER_MODEL.changed({"queries.finest_side": share}), 1).eval()
        widths = model(torch.rand(1, 3, 64, 96)).selection.proposals.boxes[0, :, 2]
        assert_close(widths.unique(), 96 * share * torch.tensor([1.0, 2, 4]))


@pytest.mark.parametrize("config", MODELS)
def test_denoising_queries_are_hidden_from_the_others_and_from_other_groups(config):
    model, images = stirred(config), torch.rand(1, 3, 64, 96)
    targets = Targets.of(
        [torch.tensor([[8.0, 8, 30, 20], [50, 20, 70, 50]])], [torch.tensor([0, 1])]
    )
    with torch.no_grad():
        extra = Denoiser(2, config.width, 6)(targets, (96, 64))
        plain, before = model(images), model(images, extra)
        extra.queries.content[:, 0] = torch.randn(config.width) * 3
        after = model(images, extra)
    assert_close(before.final, plain.final, atol=1e-4, rtol=1e-4)
    moved = (before.layers[-1].extra.logits != after.layers[-1].extra.logits).any(2)[0]
    assert not moved[4:].any()
    # Nano attention fades with distance, so there a far member of the group may hear nothing.
    assert moved[1:4].any() if config.any_size else moved[1:4].all()


def test_a_box_loss_reaches_the_previous_correction_and_no_further():
    model = stirred(SMALL_PAPER_MODEL)
    model(torch.rand(1, 3, 64, 64)).final.boxes.sum().backward()
    heads = [model.queries.locate, *(layer.locate for layer in model.decoder.layers)]
    assert [head.layers[-1].weight.grad is not None for head in heads] == [False, False, True, True]


@pytest.mark.parametrize("config", MODELS)
def test_boxes_and_scores_stay_in_fp32_under_bf16(config):
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        outputs = stirred(config)(torch.rand(1, 3, 64, 64))
    values = [*outputs.final, *outputs.selection.proposals, *outputs.layers[0].samples]
    assert {value.dtype for value in values} == {torch.float32}


@pytest.mark.parametrize("config", [*MODELS, PRESETS["salience-detr-nano"]])
@torch.no_grad()
def test_an_image_gives_the_same_result_alone_and_anywhere_in_a_batch(config):
    model, images = stirred(config), torch.rand(3, 3, 64, 96)
    images[1:] **= 4
    alone = model(images[:1]).final
    for order in ([0, 1, 2], [2, 0]):
        logits, boxes = (part[order.index(0)] for part in model(images[order]).final)
        assert_close(logits, alone.logits[0], atol=1e-4, rtol=1e-4)
        assert_close(boxes, alone.boxes[0], atol=1e-3, rtol=1e-4)
