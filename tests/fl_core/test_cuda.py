import pytest
import torch

from fl_core import aggregate, craft
from fl_core.ground.registry import catalogue
from tests.trials import finish, new_trial, randn, reverse, rows_of

pytestmark = pytest.mark.gpu

ON_CLASSES = ("missing_classes",)
READ_THE_MODEL = ("alignins", "flame", "fldetector")  # they run in the trials below
RULES = [
    name
    for name, piece in catalogue()["defense"].items()
    if not (piece.omniscient or piece().needs_public_data or name in READ_THE_MODEL)
]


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


TRIALS = [
    *({"defense": name, "attack": "sign_flip"} for name in catalogue()["defense"]),
    *({"defense": "comed", "attack": name} for name in catalogue()["attack"] if name not in ("reverse", *ON_CLASSES)),
    *({"defense": "comed", "attack": name, "public_classes": [0, 1, 2]} for name in ON_CLASSES),
    {"defense": {"name": "gaa", "features": "agreement"}, "attack": "sign_flip", "schedule": "randomized"},
    {"defense": "robust_tailor", "attack": "attack_tailor", "local_steps": 2, "server_momentum": 0.5},
    {"model": "cnn", "defense": "comed", "attack": "sign_flip", "augment": True},
]


@pytest.mark.parametrize("changes", TRIALS, ids=lambda changes: " ".join(map(str, changes.values())))
def test_a_trial_follows_the_cpus_and_resumes_with_the_same_bits(changes):
    settings = {"client_momentum": 0.5, "public_size": 30, "rounds": 12, "eval_every": 7} | changes
    first, resumed = new_trial("cuda", **settings), new_trial("cuda", **settings)
    first.advance()
    resumed.restore(first.checkpoint())
    on_gpu, on_cpu = finish(first), finish(new_trial(**settings))
    assert rows_of(finish(resumed)) == rows_of(on_gpu)
    assert on_gpu.status == on_cpu.status == "completed"
    assert on_gpu.rounds[-1]["test_loss"] == pytest.approx(on_cpu.rounds[-1]["test_loss"], rel=1e-3)
