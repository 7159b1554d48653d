"""Defences that score updates on the server's samples, against their definitions."""

import numpy as np
import pytest
import torch

from fl_core import Updates, aggregate
from fl_core.contracts.defense import Defense
from fl_core.ground.registry import resolve
from tests.trials import metric, result_of, reverse, rounds_of


def one_round(defense, **settings):
    (played,) = rounds_of(1, **{"defense": defense, "attack": "sign_flip", "mu": 0.5, "public_size": 60} | settings)
    return played, played.received.rows, played.context.probe


def loss_after(probe, update):
    return probe.network.loss(probe.parameters - probe.lr * update, probe.samples)


def test_lfr_drops_the_clients_that_raise_the_loss_most():
    played, rows, probe = one_round({"name": "lfr", "rule": "trimmed_mean"})
    with_all = loss_after(probe, aggregate("trimmed_mean", rows, 2))
    impacts = [with_all - loss_after(probe, aggregate("trimmed_mean", rows[np.arange(12) != i], 2)) for i in range(12)]
    kept = np.sort(np.argsort(impacts)[:10])
    torch.testing.assert_close(played.aggregate.vector, aggregate("trimmed_mean", rows[kept], 2))
    np.testing.assert_array_equal(np.flatnonzero(played.aggregate.weights), kept)


def test_err_drops_the_client_that_raises_the_error_rate():
    attack = {"name": "sign_flip", "scale": 30}
    played, rows, _ = one_round({"name": "err", "rule": "mean"}, attack=attack, byzantine=1, mu=0, lr=1, batch_size=100)
    torch.testing.assert_close(played.aggregate.vector, rows[~played.cohort.byzantine].mean(dim=0))


@pytest.mark.parametrize(("f", "inner"), [(2, 2), (4, 2), (3, 3)])
def test_the_wrapped_rule_keeps_the_largest_f_that_it_can_serve(f, inner):
    assert set(metric(result_of(defense="err", byzantine=f, rounds=1), "err.inner_f")) == {inner}


def test_zeno_averages_the_best_scores():
    played, rows, probe = one_round({"name": "zeno", "rho": 0.01}, byzantine=7)
    costs = [loss_after(probe, row) + 0.01 * float(row @ row) for row in rows]
    torch.testing.assert_close(played.aggregate.vector, rows[np.argsort(costs)[:5]].mean(dim=0))


@pytest.mark.parametrize(("options", "rho"), [({}, 0.1 / 0.01), ({"penalty": "mean"}, 0.1 / 0.01 / 610)])
def test_zeno_with_the_authors_rho(options, rho):
    played, rows, probe = one_round({"name": "zeno", "rho_ratio": 0.01, **options}, byzantine=7)
    costs = [loss_after(probe, row) + rho * float(row @ row) for row in rows]
    torch.testing.assert_close(played.aggregate.vector, rows[np.argsort(costs)[:5]].mean(dim=0))


def test_fltrust_weighs_normalised_updates_by_their_cosines():
    played, rows, probe = one_round("fltrust")
    own = probe.network.gradient(probe.parameters, probe.samples)
    trust = torch.cosine_similarity(rows, own[None]).relu()
    assert (trust == 0).any()
    expected = trust @ (rows / rows.norm(dim=1, keepdim=True) * own.norm()) / trust.sum()
    torch.testing.assert_close(played.aggregate.vector, expected)
    assert not resolve(Defense, "fltrust").apply(Updates(-own.repeat(3, 1)), played.context).vector.any()


def test_server_only_learns_whatever_the_clients_send():
    calm, attacked = (
        result_of(defense="server_only", attack=a, rounds=60, eval_every=60) for a in ("none", "nonfinite")
    )
    assert calm.final_accuracy == attacked.final_accuracy > 0.5


def test_oracle_is_the_honest_mean():
    result = result_of(defense="oracle", attack=reverse(100))
    assert [row["aggregation_error"] for row in result.rounds] == [0, 0]
