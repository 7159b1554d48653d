"""The published defences under sampling, inside other pieces, and on awkward stacks."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fl_core import Defense, Infeasible, Settings, Updates
from fl_core.ground.registry import resolve
from fl_core.material.updates import Layout
from tests.trials import metric, randn, result_of, rounds_of

FLDETECTOR = {"name": "fldetector", "start": 1, "window": 2}
REMEMBERING = [{"name": "foolsgold"}, {"name": "bant"}, {"name": "autobant", "epochs": 1}, FLDETECTOR]
OTHERS = ("boba", "simbant", "fedgreed", "signguard", "lasa", "alignins", "flame", "rlr", "weak_dp")
RIVALS = [*REMEMBERING, *({"name": name} for name in OTHERS)]


def each(specs):
    return pytest.mark.parametrize("defense", specs, ids=lambda spec: spec["name"])


@pytest.fixture(scope="module")
def context():
    return rounds_of(1)[0].context


@pytest.mark.long
@each(RIVALS)
def test_it_learns_under_sampling_among_clients_that_send_nan(defense):
    sampled = {"clients": 30, "byzantine": 4, "clients_per_round": 10, "assumed_byzantine": "auto"}
    result = result_of(defense=defense, attack="nonfinite", rounds=8, eval_every=1, batch_size=30, lr=0.3, **sampled)
    assert result.status == "completed" and result.rounds[-1]["test_loss"] < result.rounds[0]["test_loss"]


@each(RIVALS)
def test_equal_and_empty_rounds(defense, context):
    rule, row = resolve(Defense, defense), randn(610)
    for rows in (row.repeat(6, 1), torch.zeros(6, 610), torch.cat([row.repeat(4, 1), -row.repeat(2, 1)])):
        assert rule.apply(Updates(rows), context).vector.isfinite().all()
    result = rule.apply(Updates(torch.full((6, 610), torch.nan)), replace(context, state={"kept": row}))
    assert not result.vector.any() and result.state.keys() == {"kept"}


@each(REMEMBERING)
@pytest.mark.parametrize("step", ["bucketing", "nnm"])
def test_a_memory_of_clients_is_refused_behind_a_step_that_mixes_them(defense, step):
    for spec in (defense | {"pre": step}, {"name": "lfr", "rule": defense, "pre": step}):
        with pytest.raises(Infeasible, match=f"{defense['name']} remembers each client, but {step} mixes"):
            Settings.parse({"defense": spec}).check()


@each([spec for spec in REMEMBERING if spec["name"] != "autobant"])  # its batches follow the pool's draw
def test_a_memory_of_clients_is_the_same_behind_clipping_and_in_a_pool(defense):
    pooled = {"name": "uniform_mix", "pool": [defense | {"pre": {"name": "clip", "radius": 1e6}}]}
    settings = {"clients_per_round": 8, "attack": "sign_flip", "public_size": 40}
    alone, inside = (rounds_of(5, defense=spec, **settings)[-1].aggregate for spec in (defense, pooled))
    assert torch.equal(alone.vector, inside.vector) and len(alone.state) == len(inside.state)


@pytest.mark.parametrize("defense", ["rlr", "weak_dp", {"name": "flame", "clusters": "updates"}], ids=str)
def test_running_statistics_are_neither_negated_nor_blurred(defense, context):
    rows = randn(8, 610)
    rows = rows / rows.norm(dim=1, keepdim=True)
    result = resolve(Defense, defense).apply(Updates(rows, layout=Layout({"w": (600,)}, {"mean": (10,)})), context)
    weights = np.full(8, 1 / 8) if result.weights is None else result.weights
    plain = torch.tensor(weights).float() @ rows
    torch.testing.assert_close(result.vector[600:], plain[600:])
    assert (result.vector - plain)[:600].abs().max() > 1e-3


def test_boba_records_how_many_classes_it_had():
    assert metric(result_of(defense="boba", public_classes=[0, 1, 2], rounds=1), "boba.classes") == [3]
