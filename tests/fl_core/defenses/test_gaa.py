import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from fl_core.ground.state import part
from fl_core.pieces.defenses.gaa.episode import from_state, policy_gradient
from fl_core.pieces.defenses.gaa.policies import AgreementPolicy, PaperPolicy
from tests.trials import metric, new_trial, play, result_of, reverse, rounds_of

HOSTILE = {"clients": 10, "byzantine": 7, "public_size": 10, "attack": "sign_flip"}
LONG = {"rounds": 200, "eval_every": 50, "batch_size": 50, "model": "mlp"}


def qv_loss(probe, parameters):
    layers = probe.network.layout.split(parameters)
    return cross_entropy(functional_call(probe.network.module, layers, probe.samples.x.double()), probe.samples.y)


@pytest.mark.parametrize(("features", "kind"), [("paper", PaperPolicy()), ("agreement", AgreementPolicy())])
def test_the_policy_gradient_is_that_of_the_unrolled_episode(features, kind):
    defense = {"name": "gaa", "features": features, "policy_lr": 0.1}
    rounds = play(new_trial(defense=defense, **HOSTILE), 16)[10:]  # by now the policy is far from uniform
    state, probe = rounds[4].aggregate.state, rounds[0].context.probe
    policy = state["learner/policy"].clone().requires_grad_()
    steps = from_state(part("episode", state))

    parameters, alpha, objective = probe.parameters.double(), steps[0].last_alpha, 0
    for index, step in enumerate(steps):
        alpha = kind.logits(policy, step.features, parameters.mean(), qv_loss(probe, parameters), alpha).softmax(0)
        parameters = parameters + (alpha * step.reach) @ rounds[index].received.rows.double()
        objective = objective + 0.9**index * qv_loss(probe, parameters)
    (unrolled,) = torch.autograd.grad(objective, policy)

    last = rounds[5].context.probe
    torch.testing.assert_close(parameters.float(), last.parameters)
    closed = [step.followed_by(last.network.gradient(last.parameters, last.samples)) for step in steps]
    torch.testing.assert_close(policy_gradient(kind, policy, closed, 0.9), unrolled, rtol=1e-3, atol=1e-7)


def test_the_policy_starts_uniform_and_takes_one_adam_step_an_episode():
    rounds = rounds_of(11, defense="gaa", **HOSTILE)
    for played in rounds[:5]:
        np.testing.assert_allclose(played.aggregate.weights, 0.1)
    policies = [played.aggregate.state["learner/policy"] for played in rounds]
    assert policies[0].shape == (10, 3 * 10 + 2 + 1)
    torch.testing.assert_close(policies[5][:, -1].abs(), torch.full((10,), 0.01).double(), rtol=1e-3, atol=0)
    assert torch.equal(policies[5], policies[9]) and not torch.equal(policies[9], policies[10])


def test_the_papers_features():
    (played,) = rounds_of(1, defense="gaa", **HOSTILE)
    rows = played.received.rows.double()
    expected = torch.stack([(rows.abs() + 1e-12).log().mean(1) / 10, rows.sign().mean(1)], dim=1)
    torch.testing.assert_close(played.aggregate.state["episode/0/features"], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.long
def test_it_learns_under_a_majority_where_the_median_fails():
    learned = result_of(defense="gaa", **HOSTILE, **LONG)
    assert learned.final_accuracy > 0.85 and learned.summary()["detection_auc"] > 0.95
    assert result_of(defense="comed", assumed_byzantine=3, **HOSTILE, **LONG).final_accuracy < 0.2


@pytest.mark.long
@pytest.mark.parametrize("attack", ["sign_flip", {"name": "gaussian", "mean": 0.01, "std": 0.0001}], ids=str)
def test_agreement_features_follow_changing_roles(attack):
    settings = HOSTILE | LONG | {"schedule": "randomized", "attack": attack}
    assert result_of(defense={"name": "gaa", "features": "agreement"}, **settings).final_accuracy > 0.8


@pytest.mark.parametrize("features", ["paper", "agreement"])
@pytest.mark.parametrize("attack", ["nonfinite", {"name": "nonfinite", "value": "huge"}, reverse(1e4)], ids=str)
def test_updates_that_are_not_finite_or_far_too_long_get_no_weight(features, attack):
    settings = HOSTILE | {"attack": attack, "schedule": {"name": "randomized", "period": 2}}
    for played in rounds_of(7, defense={"name": "gaa", "features": features}, **settings):
        assert not played.aggregate.weights[played.cohort.byzantine].any()
        assert played.aggregate.weights.sum() == pytest.approx(1)


def test_attackers_that_send_nothing_cannot_bound_the_honest_out():
    for played in rounds_of(4, defense="gaa", **HOSTILE | {"attack": reverse(1e-9), "mu": 0.9}):
        assert played.aggregate.weights.all()


def test_a_trusted_worker_joins_with_a_weight_of_its_own():
    result = result_of(defense={"name": "gaa", "trusted_worker": True}, **HOSTILE)
    assert metric(result, "gaa.trusted_weight")[0] == pytest.approx(1 / 11)


@pytest.mark.long
def test_reputation_stays_with_the_client_under_subsampling():
    result = result_of(defense="gaa", **HOSTILE | LONG | {"byzantine": 4, "clients_per_round": 7})
    by_weight = sorted(result.clients[-10:], key=lambda row: row["weight"])
    assert [row["byzantine_share"] > 0 for row in by_weight] == [True] * 4 + [False] * 6
