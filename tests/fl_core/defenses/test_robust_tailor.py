import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from fl_core import Aggregate, InputError, Rule, Updates
from fl_core.contracts.probe import Probe
from fl_core.pieces.defenses import mixture
from fl_core.pieces.defenses.robust_tailor import RobustTailor
from fl_core.pieces.game import payoff
from fl_core.training.trial import Trial
from tests.trials import metric, new_trial, play, result_of, reverse, rounds_of, rows_of


def tailor(**options):
    return {"name": "robust_tailor", **options}


def strategies(count=3, attack="stochastic", **options):
    return np.array(
        [r.aggregate.choice.probabilities for r in rounds_of(count, defense=tailor(**options), attack=attack)]
    )


@pytest.fixture
def evaluations(monkeypatch):
    """The members that a round applies, in the game and then for real."""
    applied, original = [], payoff.member_context

    def counted(rule, context):
        applied.append(rule)
        return original(rule, context)

    for module in (payoff, mixture):
        monkeypatch.setattr(module, "member_context", counted)
    return applied


def test_it_applies_the_rule_that_it_drew():
    for played in rounds_of(6, defense="robust_tailor", attack=reverse(100)):
        rule = RobustTailor().members[played.aggregate.choice.drawn]
        assert torch.equal(played.aggregate.vector, rule.apply(played.received, played.context).vector)


@pytest.mark.long
def test_draws_follow_the_recorded_probabilities_for_both_players():
    defense = tailor(pool=["mean", "comed"], steps=30)
    rows = result_of(
        defense=defense, attack={"name": "attack_tailor", "pool": "mean"}, rounds=200, eval_every=200, lr=1e-6
    ).choices
    assert [(row["player"], row["action"]) for row in rows] == [
        ("server", "mean"),
        ("server", "comed"),
        ("adversary", "reverse(epsilon=0.5)"),
        ("adversary", "reverse(epsilon=100)"),
    ]
    assert rows[1]["probability"] > 0.65 and rows[3]["probability"] > 0.65
    for row in rows:
        assert row["times_chosen"] / 200 == pytest.approx(row["probability"], abs=0.1)


def test_the_expected_attacks_are_set_apart_from_the_real_one():
    np.testing.assert_array_equal(strategies(1, reverse(0.1)), strategies(1, "mimic"))
    assert not np.array_equal(strategies(1), strategies(1, attacks=["alie", "mimic"]))


@pytest.mark.parametrize(
    "option",
    [
        {"steps": 50},
        {"rule_exploration": 0.1},
        {"attack_exploration": 1},
        {"rule_rate": 1},
        {"attack_rate": 5},
        {"step_sizes": "lemma3"},
        {"loss": "normalised"},
        {"solver": "exact"},
        {"per_donor": True},
    ],
    ids=str,
)
def test_each_option_changes_the_strategy(option):
    game = {"steps": 40, "attack_rate": 2} if "attack_exploration" in option else {}  # the attacker must have learned
    assert not np.array_equal(strategies(4, **game | option), strategies(4, **game))


def test_simulate_every_keeps_the_strategy_in_between():
    found = strategies(4, simulate_every=3)
    assert (found[0] == found[2]).all() and (found[2] != found[3]).all()


def test_options_that_would_do_nothing_are_refused():
    with pytest.raises(InputError, match="pool_seed would have no effect"):
        result_of(defense={"name": "robust_tailor", "pool_seed": 1})
    with pytest.raises(InputError, match="steps would have no effect with solver = exact"):
        new_trial(defense=tailor(solver="exact", steps=5))


def test_the_game_is_not_empty_with_50_public_samples():
    (played,) = rounds_of(1, defense="robust_tailor", public_size=50, batch_size=50)
    assert len(played.context.probe.samples) == 50
    assert RobustTailor()._simulate(12, played.context).matrix().min() > 0.01


def test_each_entry_is_computed_once_whatever_k(evaluations):
    rounds_of(1, defense=tailor(steps=500), attack=reverse(1))
    assert len(evaluations) == 4 + 1


def test_the_pool_of_64_costs_at_most_k_evaluations_and_the_final_one(evaluations):
    trial = new_trial(defense=tailor(pool="paper64"), attack=reverse(1))
    for _ in range(5):
        evaluations.clear()
        play(trial, 1)
        assert 2 <= len(evaluations) <= 11
        assert sum(rule.name == "comed" for rule in evaluations[:-1]) <= 2  # its 16 members, against two attacks


class Counting(Rule):
    def combine(self, updates, context):
        return Aggregate(updates.median, state={"uses": context.state.get("uses", torch.tensor(0)) + 1})


Counting.name = "counting"


def test_simulating_a_rule_does_not_advance_its_memory():
    rounds = rounds_of(12, defense=RobustTailor(pool=(Counting(), "krum")), attack=reverse(1))
    drawn = sum(played.aggregate.choice.drawn == 0 for played in rounds)
    assert 0 < drawn < 12
    assert rounds[-1].aggregate.state["counting/uses"] == drawn


def test_diagnostics_leave_the_run_alone():
    runs = [result_of(defense=tailor(diagnostics=on), attack="attack_tailor") for on in (True, False)]
    assert rows_of(runs[0])[:3] == rows_of(runs[1])[:3]
    assert len(metric(runs[0], "game.theta1")) == 2 and not metric(runs[1], "game.theta1")


def test_diagnostics_are_outside_the_training_time(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr(Trial, "_diagnose", lambda *_: clock.__setitem__(0, clock[0] + 7) or {})
    result = result_of(defense="robust_tailor")
    assert (result.train_seconds, result.seconds) == (0, 14)


def test_only_the_exact_solver_cannot_be_exploited():
    assert max(metric(result_of(defense=tailor(solver="exact")), "game.exploitability")) < 1e-6
    assert min(metric(result_of(defense="robust_tailor"), "game.exploitability")) > 1e-2


def test_the_angles_of_appendix_b(monkeypatch):
    (played,) = rounds_of(1, defense=tailor(pool=["mean", "comed"]))
    x, y = torch.eye(played.received.d)[:2]
    monkeypatch.setattr(Probe, "simulated_updates", lambda self, count, rng, per_donor: x.repeat(count, 1))
    received = Updates(torch.stack([x] * 11 + [x + 24 * y]))  # the mean is x + 2y, the median x
    context = replace(played.context, state={"strategy": torch.tensor([0.5, 0.5])})
    found = RobustTailor(pool=("mean", "comed")).diagnose(received, context, lambda: x + math.sqrt(3) * y)
    assert (found["game.theta1"], found["game.theta2"]) == pytest.approx((math.pi / 3, math.pi / 4))


def test_more_public_data_points_closer_to_the_true_gradient():
    few, many = (result_of(defense="robust_tailor", public_size=size, batch_size=200) for size in (10, 1000))
    assert max(metric(many, "game.theta1")) < 0.5 < min(metric(few, "game.theta1"))
