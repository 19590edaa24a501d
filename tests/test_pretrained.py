import json

import pytest
import timm
import torch
import transformers
from scenes import write_coco
from torch.testing import assert_close

from dronedet_core import Detector
from dronedet_core.data.sources import open_dataset
from dronedet_core.errors import InputError
from dronedet_core.models.build import build_model
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.batches import Batches
from dronedet_core.training.imagenet import from_timm
from dronedet_core.training.plan import make_plan


@torch.no_grad()
def randomised(model):
    """Leave nothing at its initial value, where a swapped or missing layer could hide."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            tensor.normal_(std=tensor[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.7, 1.3)
        else:
            tensor.normal_(std=0.2)
    return model.eval()


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    backbone = transformers.RTDetrResNetConfig(
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        id2label={0: "bird", 1: "kite", 2: "spot"},
    )
    model = randomised(transformers.RTDetrForObjectDetection(config))
    folder = tmp_path_factory.mktemp("rtdetr")
    model.save_pretrained(folder)
    return model, folder


@pytest.mark.parametrize(("height", "width"), [(224, 352), (640, 160)])
def test_rt_detr_gives_the_logits_and_boxes_of_transformers(oracle, height, width):
    model, folder = oracle
    detector = Detector.load(folder, "cpu")
    assert detector.header.config == PRESETS["rt-detr"]
    assert detector.classes == ["bird", "kite", "spot"]
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        theirs, ours = model(images), detector.model(images).final
    boxes = ours.boxes / torch.tensor([width, height] * 2)
    # Queries whose scores tie to rounding may swap places, so pair them up first.
    order = torch.cdist(theirs.pred_boxes, boxes, p=1) + torch.cdist(
        theirs.logits, ours.logits, p=1
    )
    order = order.argmin(2, keepdim=True)
    assert all(len(image.unique()) == 300 for image in order)
    assert theirs.logits.std() > 0.1
    assert_close(ours.logits.take_along_dim(order, 1), theirs.logits, atol=1e-4, rtol=0)
    assert_close(boxes.take_along_dim(order, 1), theirs.pred_boxes, atol=1e-4, rtol=0)


def test_init_from_transformers_keeps_the_rows_of_classes_with_the_same_name(oracle, tmp_path):
    model, folder = oracle
    dataset = open_dataset(write_coco(tmp_path, 2, categories=[(3, "Spot"), (9, "drone")]))
    plan = make_plan(dataset, "rt-detr", {}, folder, seed=0)
    assert plan.pretrained == set(plan.model.state_dict())
    assert plan.pretrained_backbone
    head = plan.model.queries.classify
    assert torch.equal(head.weight[0], model.model.enc_score_head.weight[2])
    assert head.bias[1].sigmoid().item() == pytest.approx(0.01)


def test_another_architecture_from_transformers_is_refused(oracle, tmp_path):
    _, folder = oracle
    config = json.loads((folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "rt_detr_v2"}))
    (tmp_path / "model.safetensors").hardlink_to(folder / "model.safetensors")
    with pytest.raises(InputError, match="RT-DETR-R18"):
        Detector.load(tmp_path)


def test_the_resnet_gives_the_features_of_timm():
    theirs = randomised(timm.create_model("resnet18d"))
    backbone = build_model(PRESETS["rt-detr"], 1).backbone.eval()
    backbone.load_state_dict(from_timm("resnet18d", theirs.state_dict()))
    images = torch.randn(1, 3, 75, 100)
    with torch.no_grad():
        assert_close(backbone(images)[-1], theirs.forward_features(images), atol=1e-4, rtol=1e-4)


def test_imagenet_weights_bring_their_normalisation(tmp_path, monkeypatch):
    theirs = timm.create_model("resnet18d")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: theirs)
    dataset = open_dataset(write_coco(tmp_path, 2))
    plan = make_plan(dataset, "rt-detr", {}, "imagenet", seed=0)
    assert plan.pretrained_backbone
    assert plan.header.preprocessing.imagenet_statistics
    assert torch.equal(plan.model.backbone.stem[0].conv.weight, theirs.conv1[0].weight)
    with pytest.raises(InputError, match="ImageNet"):
        make_plan(dataset, "drone-detr", {}, "imagenet", seed=0)


def test_the_real_imagenet_resnet_50_is_loaded_and_its_early_layers_stay_frozen(resnet50, tmp_path):
    dataset = open_dataset(write_coco(tmp_path, 2))
    plan = make_plan(
        dataset, "salience-detr", {"recipe.size": 64, "recipe.batch_size": 2}, "imagenet", 0
    )
    backbone, images = plan.model.backbone.eval(), torch.randn(1, 3, 75, 100)
    with torch.no_grad():
        assert_close(backbone(images)[-1], resnet50.forward_features(images), atol=1e-3, rtol=1e-3)

    before = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
    batch = Batches(dataset, plan.recipe, plan.header.preprocessing, 0)[0]
    plan.trainer(torch.device("cpu")).step(*batch, progress=0.5)
    moved = {
        name for name, now in backbone.state_dict().items() if not torch.equal(now, before[name])
    }
    late = ("stages.1", "stages.2", "stages.3")
    assert moved == {name for name in before if name.startswith(late) and ".conv." in name}
