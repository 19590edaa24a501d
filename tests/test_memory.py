import torch
from torch.testing import assert_close

from dronedet_core import Detector
from dronedet_core.models.layers import SelfAttention
from dronedet_core.models.memory import MASA, MemoryUpdater
from dronedet_core.training.objective import Objective
from dronedet_core.training.recipes import RECIPES
from dronedet_core.training.targets import Targets
from dronedet_core.training.trainer import Trainer

# Token n holds the number n. Six are sure of class 0, one of class 1, and five of nothing.
TOKENS = torch.arange(12.0)[:, None].expand(-1, 8)
CONFIDENCE = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.35, 0.29, 0.04, 0.03, 0.02, 0.01]
LOGITS = torch.full((12, 3), -9.0)
LOGITS[range(12), [0] * 6 + [1, 2, 2, 2, 2, 2]] = torch.tensor(CONFIDENCE).logit()


def test_each_class_banks_its_four_surest_tokens_and_the_background_the_least_sure():
    memory = MemoryUpdater(8, heads=2, slots=4)
    before = memory.bank.clone()
    memory.remember(TOKENS, LOGITS)
    for slot, pushed in enumerate([[0, 1, 2, 3], [6], [], [11, 10, 9, 8]]):
        assert torch.equal(
            memory.bank[slot], torch.cat([before[slot, len(pushed) :], TOKENS[pushed]])
        )


def test_a_mixed_memory_banks_them_all_in_one_slot():
    memory = MemoryUpdater(8, heads=2, slots=1)
    memory.remember(TOKENS, LOGITS)
    assert memory.bank[0, -9:, 0].tolist() == [0, 1, 2, 3, 6, 11, 10, 9, 8]


def test_a_slot_reads_its_own_bank_alone():
    memory = MemoryUpdater(8, heads=2, slots=3)
    before = memory()
    memory.bank[1] += 1
    assert (memory() != before).any(1).tolist() == [False, True, False]


def test_masa_with_no_slots_is_plain_attention():
    torch.manual_seed(0)
    masa, content, position = MASA(16, 4, 4), torch.randn(2, 5, 16), torch.randn(2, 5, 16)
    bias = torch.randn(2, 4, 5, 5)
    plain = SelfAttention.forward(masa, content, position, bias)
    assert_close(masa(content, position, bias, torch.empty(0, 16)), plain)
    assert (masa(content, position, bias, torch.randn(3, 16)) - plain).abs().max() > 0.01


def test_memory_stays_visible_to_a_query_that_sees_nothing_else():
    masa, memory = MASA(16, 4, 4), torch.randn(1, 16)
    heard = masa(torch.randn(1, 2, 16), torch.zeros(16), torch.full((2, 2), -torch.inf), memory)
    assert_close(heard[0], masa.output(masa.lift(masa.compress(memory))).expand(2, -1))


def test_only_a_training_step_changes_the_bank_which_is_copied_to_the_average_and_saved(tmp_path):
    torch.manual_seed(0)
    detector, recipe = Detector.create("gm-detr-nano", ["drone"], "cpu"), RECIPES["crop"]
    trainer = Trainer(Objective(detector.model, recipe, 1, 48), recipe, False)
    trainer.steps = 10_000  # by now the average moves slowly
    bank, images = detector.model.decoder.memory.bank, torch.rand(2, 3, 64, 64)
    before = bank.clone()
    detector.model(images)
    assert torch.equal(bank, before)

    targets = Targets.of([torch.tensor([[8.0, 8, 20, 20]])] * 2, [torch.tensor([0])] * 2)
    trainer.step(images, targets, 0.5)
    assert not torch.equal(bank, before)
    Detector(trainer.average.model, detector.header).save(tmp_path / "saved.safetensors")
    assert torch.equal(
        Detector.load(tmp_path / "saved.safetensors", "cpu").model.decoder.memory.bank, bank
    )
