from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import nnls

from fl_core import aggregate
from fl_core.contracts.defense import Defense
from fl_core.ground.registry import resolve
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.cone_filter import _cosines_with_cone
from tests.trials import randn, result_of, reverse, rounds_of

POOL = ["mean", "krum", "comed"]
SKEWED = {"mu": 0.9, "public_size": 50, "rounds": 100, "eval_every": 100, "batch_size": 50, "model": "mlp"}


def guided(**options):
    return {"name": "guided_tailor", "pool": POOL, **options}


def steps_and_losses(played):
    probe, steps = played.context.probe, [aggregate(rule, played.received.rows, 2) for rule in POOL]
    return steps, np.array([probe.network.loss(probe.parameters - probe.lr * step, probe.samples) for step in steps])


def test_without_memory_it_takes_the_step_with_the_lowest_public_loss():
    rounds = rounds_of(12, defense=guided(memory=0, max_step=None), attack="stochastic")
    for played in rounds:
        steps, losses = steps_and_losses(played)
        torch.testing.assert_close(played.aggregate.vector, steps[losses.argmin()])
    assert len({played.aggregate.choice.drawn for played in rounds}) > 1


def test_memory_is_a_running_mean_of_each_rules_excess_loss():
    scores, overruled = None, 0
    for played in rounds_of(12, defense=guided(memory=0.9, max_step=None), attack="stochastic"):
        _, losses = steps_and_losses(played)
        excess = np.minimum(losses - losses.min(), 1)
        scores = excess if scores is None else 0.9 * scores + 0.1 * excess
        assert played.aggregate.choice.drawn == scores.argmin()
        overruled += scores.argmin() != losses.argmin()
    assert overruled


def test_a_step_is_bounded_by_the_median_norm():
    (played,) = rounds_of(1, defense=guided(pool="mean", max_step=0.5), attack=reverse(1000))
    assert played.aggregate.vector.norm() == pytest.approx(0.5 * np.median(played.received.norms), rel=1e-5)


@pytest.mark.long
def test_it_reacts_to_the_attack_that_is_happening():
    def share_of_the_mean(attack):
        choices = result_of(defense="guided_tailor", attack=attack, **SKEWED).choices
        return next(row["probability"] for row in choices if row["action"] == "mean")

    assert share_of_the_mean(reverse(100)) < 0.05 and share_of_the_mean("none") > 0.25


@pytest.mark.long
@pytest.mark.parametrize("attack", [reverse(0.5), {"name": "alie", "z": 1.5}], ids=str)
def test_it_stays_near_the_oracle_on_skewed_data(attack):
    oracle, ours = (result_of(defense=name, attack=attack, **SKEWED) for name in ("oracle", "guided_tailor"))
    assert ours.final_accuracy > oracle.final_accuracy - 0.05


def test_the_cosine_with_a_cone_is_that_of_the_plain_projection():
    edges = randn(4, 9) * torch.tensor([[1e-3], [1], [10], [1e3]])
    rows = torch.cat([randn(6, 9, seed=1), edges[1:2] + edges[2:3]])
    plain = [
        np.linalg.norm(edges.numpy().T @ nnls(edges.numpy().T, row)[0]) / np.linalg.norm(row) for row in rows.numpy()
    ]
    np.testing.assert_allclose(_cosines_with_cone(Updates(rows), edges), plain, atol=1e-3)
    assert plain[-1] == pytest.approx(1)


@pytest.mark.parametrize("forge", [torch.neg, torch.abs, torch.zeros_like, lambda row: row / 0])
def test_the_cone_filter_drops_what_is_no_gradient(forge):
    (played,) = rounds_of(1, defense="cone_filter", **SKEWED)
    rows = played.received.rows.clone()
    rows[[3, 7]] = forge(rows[[3, 7]])
    result = resolve(Defense, "cone_filter").apply(Updates(rows), replace(played.context, f=2))
    assert list(np.flatnonzero(result.weights == 0)) == [3, 7] and result.vector.isfinite().all()


@pytest.mark.parametrize("size", [0, 1e-42, 3e-24, 1e30, np.inf])
def test_a_class_gradient_of_any_size(size):
    edges, rows = randn(3, 9), randn(5, 9, seed=1)
    expected = _cosines_with_cone(Updates(rows), edges if 0 < size < np.inf else edges[1:])
    edges[0] *= size
    np.testing.assert_allclose(_cosines_with_cone(Updates(rows), edges), expected, atol=0.01)


def test_a_round_with_no_usable_step_leaves_the_memory_alone():
    played = rounds_of(2, defense=guided(), attack=reverse(100))[1]
    result = resolve(Defense, guided()).apply(Updates(played.received.rows * np.nan), played.context)
    assert torch.equal(result.state["scores"], played.context.state["scores"]) and not result.vector.any()
