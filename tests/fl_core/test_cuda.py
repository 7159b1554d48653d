import pytest
import torch

from fl_core import aggregate, craft
from fl_core.registry import catalogue
from tests.trials import finish, new_trial, play, randn, reverse

pytestmark = pytest.mark.gpu

RULES = [name for name, piece in catalogue()["defense"].items() if not (piece.omniscient or piece().needs_public_data)]


@pytest.mark.parametrize("rule", [*RULES, *({"name": "comed", "pre": step} for step in catalogue()["pre"])], ids=str)
@pytest.mark.parametrize("hostile", [None, float("nan"), 1e38])
def test_rules(rule, hostile):
    rows = randn(12, 5000)
    if hostile is not None and rule != "mean":
        rows[-2:] = hostile
    torch.testing.assert_close(aggregate(rule, rows.cuda(), 2).cpu(), aggregate(rule, rows, 2), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("attack", [reverse(2), "alie", "mimic", "min_max", "fang", "attack_tailor", "tuned"], ids=str)
def test_attacks(attack):
    honest = randn(10, 5000)
    on_gpu, on_cpu = (craft(attack, rows, 2, defense="krum") for rows in (honest.cuda(), honest))
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_batched_gradients(model):
    on_gpu, on_cpu = (play(new_trial(device, model=model), 1)[0].received.rows for device in ("cuda", "cpu"))
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("defense", ["robust_tailor", "gaa", "guided_tailor", "fltrust", "lfr", "zeno"])
def test_trials_with_a_checkpoint(defense):
    settings = {"defense": defense, "attack": "sign_flip", "client_momentum": 0.5, "rounds": 60, "eval_every": 7}
    first, resumed = new_trial("cuda", **settings), new_trial("cuda", **settings)
    first.advance()
    resumed.restore(first.checkpoint())
    assert finish(resumed).final_accuracy == pytest.approx(finish(new_trial(**settings)).final_accuracy, abs=0.1)
