import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from fl_core.pieces.defenses.guarded_tailor.triggers import strongest_trigger
from tests.trials import metric, result_of, rounds_of

SKEWED = {"model": "mlp", "mu": 0.9, "public_size": 50, "rounds": 120, "eval_every": 120, "batch_size": 30}
PATCH = {"name": "patch", "size": 2, "row": 3, "column": 0}


def test_its_first_step_solves_the_fit_of_its_definition():
    defense = {"name": "guarded_tailor", "tolerance": None, "cap": None}
    settings = {"mu": 1, "clients": 10, "public_size": 10, "public_donors": "honest", "byzantine": 0}
    (played,) = rounds_of(1, defense=defense, **settings)
    probe, rows = played.context.probe, played.received.rows.double().numpy()
    guide = probe.network.gradient(probe.parameters, probe.samples).double().numpy()
    radius = max(np.linalg.norm(rows, axis=1).max(), np.linalg.norm(guide))

    def cost(weights):
        return (((weights @ rows - 10 * guide) / radius) ** 2).sum() + ((weights - 1) ** 2).sum()

    weights = minimize(cost, np.ones(10), bounds=[(0, 1.5)] * 10, tol=1e-12).x
    np.testing.assert_allclose(played.aggregate.vector, weights @ rows / 10, atol=1e-4)


def test_a_triggers_gradient_is_that_of_its_effect():
    (played,) = rounds_of(1, public_size=30)
    probe = played.context.probe
    found, state = strongest_trigger(probe, probe.samples, {}, np.random.default_rng(0))
    best, x = int(state["effects"].argmax()), probe.samples.x
    answers = probe.network.logits(probe.parameters, x).argmax(dim=1, keepdim=True)

    def effect(parameters):
        rise = probe.network.logits(parameters, x + state["triggers"][best].view_as(x[0]))
        rise -= probe.network.logits(parameters, x)
        return float((rise[:, best % 10, None] - rise.gather(1, answers)).mean())

    step = 1e-3 * torch.nn.functional.normalize(found.gradient, dim=0)
    slope = (effect(probe.parameters + step) - effect(probe.parameters - step)) / 2e-3
    assert slope == pytest.approx(float(found.gradient.norm()), rel=0.02)


@pytest.mark.long
def test_it_keeps_every_class_under_two_faced():
    # Only the last two clients' classes are also held by others.
    settings = SKEWED | {"mu": 1, "schedule": {"name": "static", "slots": "last"}, "public_donors": "honest"}
    last = result_of(defense="guarded_tailor", attack="two_faced", **settings).rounds[-1]
    assert last["test_accuracy"] > 0.85 and last["worst_class_accuracy"] > 0.1


@pytest.mark.long
def test_its_guard_is_what_stops_a_backdoor():
    attack = {
        "name": "mix",
        "cover": 1,
        "backdoor": 0.7,
        "contrast": 1,
        "trigger": PATCH,
    }
    guarded, unguarded = (
        result_of(defense={"name": "guarded_tailor", "tolerance": each}, attack=attack, **SKEWED) for each in (2, None)
    )
    assert 3 * metric(guarded, "attack_success_rate")[-1] < metric(unguarded, "attack_success_rate")[-1]


@pytest.mark.slow
def test_its_cap_is_what_stops_an_implant():
    settings = SKEWED | {"attack": {"name": "mix", "implant": 0.5, "trigger": PATCH}, "lr": 0.4, "rounds": 240}
    capped, free = (result_of(defense={"name": "guarded_tailor", "cap": each}, **settings) for each in (3, None))
    assert metric(capped, "attack_success_rate")[-1] < 0.2 and metric(free, "attack_success_rate")[-1] > 0.5
