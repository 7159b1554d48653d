import math
from collections import Counter

import numpy as np
import pytest
import torch

from fl_core import Context, Rule, Updates, View, aggregate, craft
from fl_core.ground.registry import resolve
from fl_core.pieces.attacks.reverse import PAPER_ATTACKS
from fl_core.pieces.game.equilibrium import equilibrium, exploitability
from fl_core.pieces.game.exp3 import Bandit, play
from fl_core.pieces.game.payoff import Payoff
from fl_core.pieces.game.pool import pool_of_64
from tests.trials import randn

GAMES = {
    "pennies": ([[1, 0], [0, 1]], [1 / 2, 1 / 2], [1 / 2, 1 / 2]),
    "skewed": ([[0.9, 0.2], [0.1, 0.4]], [0.3, 0.7], [0.2, 0.8]),
    "saddle": ([[0.5, 0.1], [0.9, 0.7]], [1, 0], [1, 0]),
    "three": ([[0.5, 1, 0], [0, 0.5, 1], [1, 0, 0.5]], [1 / 3] * 3, [1 / 3] * 3),
}


def lemma3_play(losses, steps, seed):
    players = (Bandit.lemma3(size, steps) for size in np.shape(losses))
    return play(lambda i, j: losses[i][j], *players, steps, np.random.default_rng(seed))


@pytest.mark.parametrize("name", GAMES)
def test_the_exact_solver_finds_the_known_equilibrium(name):
    losses, rows, columns = GAMES[name]
    np.testing.assert_allclose(equilibrium(np.array(losses) * 1e-7), [rows, columns], atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_solution_cannot_be_exploited(seed):
    losses = np.random.default_rng(seed).random((6, 4))
    assert exploitability(losses, *equilibrium(losses)) == pytest.approx(0, abs=1e-8)


def test_exploitability_is_both_players_gain():
    assert exploitability(np.eye(2), np.array([1, 0]), np.array([0.75, 0.25])) == 0.75


def test_the_exact_solver_avoids_a_ruinous_rule():
    rules, _ = equilibrium(np.array([[0, 1e50], [0.9, 0.2], [0.1, 0.4]]))
    np.testing.assert_allclose(rules, [0, 0.3, 0.7], atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["skewed", "saddle"])
def test_average_play_approaches_the_equilibrium(name):
    losses, rows, columns = GAMES[name]
    average = np.mean([lemma3_play(losses, 30_000, seed) for seed in range(2)], axis=0)
    np.testing.assert_allclose(average, [rows, columns], atol=0.07)


@pytest.mark.parametrize("steps", [1000, 3000])
def test_lemma_3_bounds_the_worst_case(steps):
    losses = np.array([[0.05, 0.1], [1, 0.9], [0.9, 1]])  # uniform play would break the bound
    value = (equilibrium(losses)[0] @ losses).max()
    bound = value + 2 * (math.sqrt(3 * math.log(3)) + math.sqrt(2 * math.log(2))) / math.sqrt(steps)
    worst = (np.mean([lemma3_play(losses.tolist(), steps, seed)[0] for seed in range(5)], axis=0) @ losses).max()
    assert value <= worst <= bound < losses.mean(axis=0).max()


def test_lemma_3_step_sizes():
    assert Bandit.lemma3(4, 25) == Bandit(4, math.sqrt(math.log(4) / 100), math.sqrt(math.log(4) / 100))


def test_exp3_follows_algorithm_2_step_by_step():
    losses = np.array([[1.0, 0.2], [0.3, 2.0], [0.7, 0.6]])
    w, v, history = np.ones(3), np.ones(2), []
    for draws in np.random.default_rng(1).random((10, 2)):
        p, q = 0.7 * w / w.sum() + 0.3 / 3, 0.9 * v / v.sum() + 0.1 / 2
        i, j = np.searchsorted(p.cumsum(), draws[0]), np.searchsorted(q.cumsum(), draws[1])
        w[i] *= np.exp(-0.4 * losses[i, j] / (p[i] * 3))
        v[j] *= np.exp(0.2 * losses[i, j] / (q[j] * 2))
        history.append([*p, *q])
    found = play(lambda i, j: losses[i, j], Bandit(3, 0.3, 0.4), Bandit(2, 0.1, 0.2), 10, np.random.default_rng(1))
    np.testing.assert_allclose(np.concatenate(found), np.mean(history, axis=0))


def payoff_of(rules, attacks=PAPER_ATTACKS, normalised=False):
    rng = np.random.default_rng(0)
    view = View(Updates(randn(10, 50) + 0.2), 12, 2, 2, rng)
    return Payoff([resolve(Rule, rule) for rule in rules], attacks, view, Context(2, rng), normalised=normalised)


def test_the_payoff_is_the_distance_from_the_honest_mean():
    rules = ["krum", "comed", "geomed", {"name": "trimmed_mean", "pre": "nnm"}]
    payoff = payoff_of(rules)
    honest = payoff.view.honest.rows
    stacks = [torch.cat([honest, craft(attack, honest, 2)]) for attack in PAPER_ATTACKS]
    plain = np.array([[(aggregate(rule, stack, 2) - honest.mean(0)).norm() for stack in stacks] for rule in rules])
    np.testing.assert_allclose(payoff.matrix(), plain, atol=1e-4)
    spread = float((honest - honest.mean(0)).square().sum(1).mean().sqrt())
    np.testing.assert_allclose(payoff_of(rules, normalised=True).matrix(), plain / (plain + spread), atol=1e-4)


@pytest.mark.parametrize("exploration", [0, 0.3])
@pytest.mark.parametrize("normalised", [False, True])
def test_an_infinite_loss_still_gives_distributions(exploration, normalised):
    attacks = [resolve(type(PAPER_ATTACKS[0]).__base__, "nonfinite"), PAPER_ATTACKS[0]]
    payoff, bandit = payoff_of(["mean", "comed"], attacks, normalised), Bandit(2, exploration, 0.3)
    rules, chosen = play(payoff, bandit, bandit, 200, np.random.default_rng(0))
    assert (rules.sum(), chosen.sum()) == pytest.approx((1, 1))
    assert rules[1] > 0.75


def test_the_pool_of_64():
    pool = pool_of_64(0)
    assert Counter(rule.name for rule in pool) == dict.fromkeys(["krum", "comed", "geomed", "bulyan"], 16)
    assert len({(rule.selection, rule.final) for rule in pool[48:]}) == 16
    norms = {rule.p for rule in pool if rule.name != "comed"}
    assert len(norms) > 10 and norms <= set(range(1, 17))
    assert pool != pool_of_64(1)


def test_lemma3s_step_sizes_miss_its_bound_and_those_of_the_lemma_before_it_keep_it():
    rules, steps = 16, 2000
    bound, printed = 2 * np.sqrt(rules * np.log(rules) / steps), Bandit.lemma3(rules, steps)

    def loss(server):
        strategy, _ = play(lambda rule, _: float(rule > 0), server, Bandit(1, 0, 0), steps, np.random.default_rng(0))
        return 1 - strategy[0]

    assert loss(Bandit(rules, 0, rules * printed.rate)) < bound < 0.3 < 0.85 < loss(printed)
