"""On a GPU, the CPU's results are the oracle, and plain passes are the oracle for replayed ones."""

import copy

import numpy as np
import pytest
import torch

from dronedet_core import Detector
from dronedet_core.data.simulated import simulate_stills, simulated_dataset
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.inference.cuda_graphs import Replayer
from dronedet_core.models.presets import PRESETS
from dronedet_core.training.batches import Batches
from dronedet_core.training.loop import train
from dronedet_core.training.plan import make_plan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
SMALL = [name for name, config in PRESETS.items() if config.any_size]


@pytest.fixture(scope="module")
def scenes():
    return simulated_dataset(simulate_stills(5, 8, SceneSettings(width=320, height=256)))


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("preset", SMALL[:4])
def test_predict_and_trace_find_what_the_cpu_finds(preset, scenes, exact):
    here, there = (Detector.load(f"{preset}-sky", device) for device in ("cpu", "cuda"))
    there.cuda_graphs = True
    for frame in scenes.frames[:5]:  # plain, then recorded, then replayed
        wanted = here.predict(frame.read())
        assert len(wanted.boxes)
        for found in (there.predict(frame.read()), there.trace(frame.read()).detections):
            assert len(found.boxes) == len(wanted.boxes)
            assert np.abs(found.boxes[:, None] - wanted.boxes).max(2).min(0).max() < 0.1


@pytest.mark.parametrize("preset", PRESETS)
@torch.inference_mode()
def test_a_replay_follows_its_input_and_the_weights(preset):
    model = Detector.create(preset, ["drone"], "cuda").model.train()
    model(torch.rand(2, 3, 256, 256, device="cuda"))
    replayer = Replayer(model.eval())
    for size in [256] * 5 + [192] * 5:
        images = torch.rand(1, 3, size, size, device="cuda")
        model.queries.classify.bias += 0.1
        replayed, plain = replayer(images), model(images)
        torch.testing.assert_close(replayed.selection.token_logits, plain.selection.token_logits)
        torch.testing.assert_close(replayed.final, plain.final)


@pytest.mark.parametrize("preset", SMALL)
def test_replayed_steps_have_the_gradients_of_plain_ones(preset, scenes, exact):
    changes = {"recipe.bf16": False, "recipe.batch_size": 8, "recipe.cuda_graphs": True}
    plan = make_plan(scenes, preset, changes, None, 0)
    batches = Batches(scenes, plan.recipe, plan.header.preprocessing, 0)
    replayed, plain = (copy.deepcopy(plan).trainer(torch.device("cuda")) for _ in range(2))
    plain.objective.replays, shapes = False, set()
    for step in range(6):
        plain.objective.load_state_dict(replayed.objective.state_dict())
        shapes.add(batches[step][0].shape)
        ours, theirs = (each.step(*batches[step], 0.5) for each in (replayed, plain))
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)
        ours, theirs = (
            torch.cat([p.grad.flatten() for p in each.parameters if p.grad is not None])
            for each in (replayed, plain)
        )
        assert (ours - theirs).norm() < 0.01 * theirs.norm()
        torch.testing.assert_close(*(list(t.objective.buffers()) for t in (replayed, plain)))
    assert len(shapes) == 2


@pytest.mark.parametrize("replayed", [False, True])
def test_a_run_learns_and_its_checkpoint_opens_on_a_cpu(scenes, tmp_path, replayed):
    changes = {"recipe.cuda_graphs": replayed}
    train(scenes, tmp_path, "fast-detr", validation=scenes, steps=120, changes=changes)
    assert Detector.load(tmp_path, "cpu").header.training["AP50"] > 0.5
