from statistics import NormalDist

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from fl_core import Attack, Context, Defense, Updates, View, aggregate, craft
from fl_core.contracts.attack import forge
from fl_core.ground.registry import resolve
from tests.fl_core.attacks.rows import honest_rows
from tests.trials import metric, randn, result_of, rounds_of

HONEST = randn(10, 200) + 0.1
MEAN, STD = HONEST.mean(0), HONEST.std(0)


def models(rounds):
    return [played.context.probe.parameters for played in rounds]


def test_poisonedfl_follows_its_definition():
    rounds = rounds_of(4, attack="poisonedfl", defense="comed", server_momentum=0.5)
    sent, w = [-0.1 * played.forgery.rows for played in rounds], models(rounds)
    signs = rounds[0].forgery.state["signs"]
    assert not sent[0].any() and signs.abs().eq(1).all() and abs(signs.mean()) < 0.2
    for now in (1, 2, 3):
        change = w[now] - w[now - 1]
        sizes = (change - normalize(sent[now - 1], dim=0) * change.norm()).abs()
        torch.testing.assert_close(sent[now], 8 * change.norm() * signs * sizes / sizes.norm())


def test_poisonedfl_lowers_its_factor_only_while_it_attacks_in_vain():
    settings = {"attack": {"name": "poisonedfl", "period": 2, "factor": 1}, "rounds": 12, "eval_every": 1}
    resisted = result_of(**settings, defense="oracle", schedule={"name": "window", "start": 5})
    assert metric(resisted, "poisonedfl.factor") == pytest.approx([1, 1, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7])
    followed = result_of(**settings | {"attack": {"name": "poisonedfl", "period": 4}})
    assert metric(followed, "poisonedfl.factor") == [8] * 12


def test_mpaf_aims_at_one_model_throughout():
    rounds = rounds_of(3, attack={"name": "mpaf", "scale": 4}, defense="comed")
    goals = [w - 0.1 * played.forgery.rows / 4 for w, played in zip(models(rounds), rounds, strict=True)]
    torch.testing.assert_close(goals[0], goals[2])
    assert (goals[0] - models(rounds)[0]).norm() > 1


def test_rop_steps_from_the_last_aggregate_at_right_angles():
    previous = randn(200, seed=1)
    view = View(Updates(HONEST), 12, 2, 2, np.random.default_rng(0), previous=previous)
    step = forge(resolve(Attack, {"name": "rop", "z": 3}), view).rows - previous
    reference, ones = 0.9 * previous + 0.1 * MEAN, torch.ones(200)
    torch.testing.assert_close(
        step, -3 * normalize(ones - reference * (ones @ reference) / reference.norm() ** 2, dim=0)
    )


def test_sparse_goes_further_on_a_fixed_few_weights():
    z = (MEAN - craft({"name": "sparse", "z": None, "masked_z": 1.5, "density": 0.05}, HONEST, 5)[0]) / STD
    assert z.sort().values.tolist() == pytest.approx([NormalDist().inv_cdf(0.7)] * 190 + [1.5] * 10, abs=1e-5)
    z = (MEAN - craft("sparse", HONEST, 2)[0]) / STD
    assert z.sort().values.tolist() == pytest.approx([-3] + [-1.5] * 199, abs=1e-5)
    first, second = rounds_of(2, attack={"name": "sparse", "density": 0.25})
    mask, probe = first.forgery.state["mask"], first.context.probe
    assert torch.equal(mask, second.forgery.state["mask"]) and mask.sum() == (64 * 8 + 8 * 10) // 4
    assert not any(part.any() for name, part in probe.network.layout.split(mask).items() if "bias" in name)
    assert probe.parameters[mask].abs().mean() > 1.3 * probe.parameters[~mask].abs().mean()


@pytest.mark.parametrize("f", [1, 2, 5])
def test_byzmean_makes_the_mean_alies_update(f):
    rows = craft("byzmean", HONEST, f)
    torch.testing.assert_close(torch.cat([HONEST, rows]).mean(0), MEAN + 1.5 * STD)
    torch.testing.assert_close(rows[: f // 2], (MEAN + 1.5 * STD).expand(f // 2, -1))


def test_two_faced():
    long, false, again = craft("two_faced", HONEST, 3)
    torch.testing.assert_close(long, 100 * HONEST[0])
    torch.testing.assert_close(false, -normalize(MEAN, dim=0) * np.median(HONEST.norm(dim=1)))
    assert torch.equal(false, again)


@pytest.mark.parametrize(("rule", "share"), [("krum", 1), ("multi_krum", 2 / 10), ("bulyan", 2 / 8)])
def test_agr_tailored_goes_as_far_as_it_is_chosen(rule, share):
    def weight(row):
        stack = Updates(torch.cat([HONEST, row.expand(2, -1)]))
        return resolve(Defense, rule).apply(stack, Context(2, np.random.default_rng(0))).weights[10:].sum()

    row = craft("agr_tailored", HONEST, 2, defense=rule)[0]
    assert weight(row) == pytest.approx(share) and weight(MEAN + 1.001 * (row - MEAN)) < 0.9 * share


def test_agr_tailored_moves_the_trimmed_mean_as_far_as_a_grid_does():
    def harm(row):
        return (aggregate("trimmed_mean", torch.cat([HONEST, row.expand(2, -1)]), f=2) - MEAN).norm()

    found = craft({"name": "agr_tailored", "against": "trimmed_mean", "direction": "std"}, HONEST, 2)[0]
    assert harm(found) >= 0.9999 * max(harm(MEAN - gamma * STD) for gamma in range(20))


def test_fltrusts_step_betrays_the_servers_update():
    first, second = rounds_of(2, attack="fltrust_inferred", defense="fltrust", public_size=30, clients=40, byzantine=1)
    probe, seen = first.context.probe, normalize(torch.cat([honest_rows(first), first.forgery.rows[None]]))
    own = probe.network.gradient(probe.parameters, probe.samples)
    trusted = seen[seen @ own > 0]
    within_reach = trusted.T @ torch.linalg.lstsq(trusted.T, own[:, None]).solution[:, 0]

    def likeness(direction):
        return torch.cosine_similarity(direction, within_reach, dim=0)

    assert likeness(second.forgery.state["estimate"]) > 0.98 > 0.9 > likeness(second.context.previous)


def test_fltrust_inferred_reads_no_step_that_came_from_other_updates():
    attack, step = resolve(Attack, "fltrust_inferred"), HONEST[0]

    def forged(round, state):
        return forge(attack, View(Updates(HONEST), 12, 2, 2, np.random.default_rng(0), round, state, step))

    state = forged(1, {}).state
    assert forged(2, state).state["estimate"].any() and not forged(3, state).state["estimate"].any()


def test_no_direction_nearby_or_at_random_harms_fltrust_more_than_the_adaptive_one():
    (played,) = rounds_of(1, attack="fltrust_adaptive", defense="fltrust", public_size=30, byzantine=4)
    probe, honest, sent = played.context.probe, honest_rows(played), played.forgery.rows
    own = probe.network.gradient(probe.parameters, probe.samples)

    def fltrust(rows):
        trust = (normalize(rows) @ normalize(own, dim=0)).relu()
        return own.norm() * trust @ normalize(rows) / trust.sum()

    def harm(row):
        return fltrust(honest).sign() @ (fltrust(honest) - fltrust(torch.cat([honest, row.expand(4, -1)])))

    others = [sent + size * randn(len(own), seed=seed) for seed in range(20) for size in (0.002, 0.02, 1)]
    assert harm(sent) > max(map(harm, [*others, sent + 0.05 * own, sent - 0.05 * own])) > 0
    assert float(sent.norm()) == pytest.approx(float(own.norm()), rel=1e-4)
