"""Each setting does what it says."""

from itertools import islice, pairwise

import numpy as np
import pytest
import torch

from fl_core import Infeasible
from fl_core.ground.registry import resolve
from fl_core.material.data.augmentation import augmented
from fl_core.pieces.schedules.learning_rate import LrSchedule
from fl_core.settings import Settings
from fl_core.training.cohorts import cohorts
from tests.trials import metric, new_trial, play, result_of, reverse, rounds_of


def masks(count=300, **settings):
    roles = cohorts(Settings.parse({"attack": "alie", "rounds": 30} | settings))
    return np.array([round.byzantine for round in islice(roles, count)])


def test_static_attackers_are_the_last_or_drawn_once():
    assert (masks(schedule={"name": "static", "slots": "last"}) == (np.arange(12) >= 10)).all()
    drawn = [masks(seed=seed) for seed in (0, 1)]
    assert all((mask == mask[0]).all() and mask[0].sum() == 2 for mask in drawn)
    assert (drawn[0] != drawn[1]).any()


def test_pretense_is_honest_for_a_third_of_the_rounds():
    assert masks(30, schedule="pretense").sum(axis=1).tolist() == [0] * 10 + [2] * 20
    assert masks(5, schedule={"name": "pretense", "honest_rounds": 1}).sum(axis=1).tolist() == [0, 2, 2, 2, 2]


@pytest.mark.parametrize(("spare_one", "never_attacks"), [(True, 1), (False, 0)])
def test_randomized_redraws_every_period(spare_one, never_attacks):
    found = masks(schedule={"name": "randomized", "spare_one": spare_one}, byzantine=7)
    assert (found.sum(axis=1) == 7).all() and (~found).any(axis=0).all()
    assert (~found.any(axis=0)).sum() == never_attacks
    assert {index % 5 for index in np.flatnonzero((found[1:] != found[:-1]).any(axis=1))} == {4}


def test_switching_roles_drifts_to_a_half_and_keeps_one_honest():
    found = masks(2000, schedule={"name": "randomized", "change": "switch", "period": 1, "probability": 0.2})
    found = found[:, found.any(axis=0)]
    assert found.shape[1] == 11
    assert found.mean() == pytest.approx(0.5, abs=0.04)
    assert (found[1:] != found[:-1]).mean() == pytest.approx(0.2, abs=0.02)


def test_the_dynamic_adversary_holds_one_to_three_while_the_server_assumes_two():
    rounds = rounds_of(30, schedule="dynamic", attack=reverse(5), defense="krum")
    assert {int(played.cohort.byzantine.sum()) for played in rounds} == {1, 2, 3}
    for played in rounds:
        assert played.context.f == 2
        forged = (played.received.rows == -5 * played.honest_mean).all(dim=1).numpy()
        assert (forged == played.cohort.byzantine).all()
    share = metric(
        result_of(schedule="dynamic", attack=reverse(5), rounds=30, eval_every=30, defense="krum"), "overrun_share"
    )
    assert share == [np.mean([played.cohort.byzantine.sum() == 3 for played in rounds])]


@pytest.mark.parametrize(
    ("schedule", "defense"), [("pretense", "oracle"), ("randomized", "gaa"), ("dynamic", "robust_tailor")]
)
@pytest.mark.parametrize("attack", ["label_flip", "attack_tailor", "mimic", "tuned", "min_max", "missing_classes"])
def test_schedules_work_with_attacks_and_defences(schedule, attack, defense):
    result = result_of(schedule=schedule, attack=attack, defense=defense, rounds=3, public_size=5)
    assert result.status == "completed" and sum(row["byzantine_share"] for row in result.clients) > 0


def test_subsampling_draws_new_clients_and_keeps_f():
    rounds = rounds_of(60, clients_per_round=8, attack=reverse(5), defense="krum")
    assert all(played.received.n == 8 and played.context.f == 2 for played in rounds)
    assert all(
        (played.cohort.byzantine == np.isin(played.cohort.senders, rounds[0].cohort.attackers)).all()
        for played in rounds
    )
    assert {int(played.cohort.byzantine.sum()) for played in rounds} == {0, 1, 2}
    (everyone,) = rounds_of(1)
    honest = ~rounds[0].cohort.byzantine
    assert torch.equal(rounds[0].received.rows[honest], everyone.received.rows[rounds[0].cohort.senders[honest]])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"clients_per_round": 6, "assumed_byzantine": 2, "defense": "krum"}, "n = 6 and f = 2"),
        ({"clients_per_round": 1, "attack": "mimic"}, "room for an honest update"),
        ({"byzantine": 12}, "below clients = 12"),
        ({"byzantine": 7, "defense": "comed"}, "comed needs"),
        ({"public_dataset": "digits"}, "the data set itself"),
        ({"attack": "alie", "rounds": 9, "schedule": {"name": "pretense", "honest_rounds": 9}}, "never attack"),
        ({"mu": 0.5, "partition": "shards"}, "no effect"),
        ({"public_fraction": 0, "defense": {"name": "uniform_mix", "pool": "fltrust"}}, "needs public data"),
    ],
)
def test_settings_that_cannot_run_together(settings, reason):
    with pytest.raises(Infeasible, match=reason):
        Settings.parse(settings).check()


def test_a_rule_runs_as_a_baseline_under_a_majority():
    (played,) = rounds_of(1, defense="krum", byzantine=11, assumed_byzantine=4, attack="sign_flip")
    assert (played.context.f, played.cohort.byzantine.sum()) == (4, 11)


def test_changing_the_defence_or_the_attack_leaves_the_batches_alone():
    frozen = {"lr": 1e-30}  # so that every round sees the same parameters
    first, second = rounds_of(**frozen), rounds_of(defense="robust_tailor", attack="attack_tailor", **frozen)
    honest = ~second[0].cohort.byzantine
    assert all(
        torch.equal(a.received.rows[honest], b.received.rows[honest]) for a, b in zip(first, second, strict=True)
    )
    assert not torch.equal(first[0].received.rows, first[1].received.rows)


def test_client_momentum():
    gradients, smoothed = (rounds_of(2, lr=1e-30, client_momentum=beta) for beta in (0, 0.9))
    expected = 0.9 * 0.1 * gradients[0].received.rows + 0.1 * gradients[1].received.rows
    torch.testing.assert_close(smoothed[1].received.rows, expected)


def test_the_server_step_with_momentum_decay_and_a_schedule():
    schedule = {"name": "step", "every": 1, "decay": 0.5}
    rounds = rounds_of(4, server_momentum=0.8, weight_decay=0.1, lr_schedule=schedule)
    velocity = 0
    for index, (played, following) in enumerate(pairwise(rounds)):
        before = played.context.probe.parameters
        velocity = 0.8 * velocity + 0.2 * played.aggregate.vector
        torch.testing.assert_close(
            following.context.probe.parameters, before - 0.1 * 0.5**index * (velocity + 0.1 * before)
        )


def test_local_steps_are_fedavg_and_attacks_act_on_the_update():
    trial = new_trial(local_steps=3, attack=reverse(2), defense="oracle")
    (played,) = play(trial, 1)
    network, models = played.context.probe.network, []
    for client in np.flatnonzero(~played.cohort.byzantine):
        local = network.initial
        for step in range(3):
            local = local - 0.1 * network.gradient(
                local, trial._train.take(trial._clients._planner._orders[client].indices(step))
            )
        models.append(local)
    torch.testing.assert_close(trial._server.parameters, torch.stack(models).mean(dim=0))
    torch.testing.assert_close(played.forgery.rows, -2 * (network.initial - trial._server.parameters) / 0.1)


def test_learning_rate_schedules():
    assert [resolve(LrSchedule, "inverse_time").factor(done, 1) for done in (0, 1000, 3000)] == [1, 0.5, 0.25]
    assert [resolve(LrSchedule, "cosine").factor(done, 100) for done in (0, 50)] == pytest.approx([1, 0.5])
    with pytest.raises(ValueError, match=r"> 0\.5 and <= 1"):  # outside this, a condition of Appendix B fails
        resolve(LrSchedule, {"name": "inverse_time", "power": 0.5})


def test_augmentation_shifts_and_mirrors():
    images = torch.zeros(400, 1, 20, 20)
    images[:, 0, 10, 4] = 1
    _, _, rows, columns = augmented(images, np.random.default_rng(0)).nonzero().T
    assert set(rows.tolist()) == set(range(6, 15)) and set(columns.tolist()) == {*range(9), *range(11, 20)}
    assert not torch.equal(rounds_of(1, augment=True)[0].honest_mean, rounds_of(1)[0].honest_mean)


def test_flipped_labels_leave_no_trace_in_a_client_that_turns_honest():
    settings = {"defense": "oracle", "schedule": {"name": "randomized", "period": 2}, "client_momentum": 0.9}
    flipped, negated = (rounds_of(8, attack=attack, **settings) for attack in ("label_flip", "sign_flip"))
    assert all(torch.equal(one.received.rows, other.received.rows) for one, other in zip(flipped, negated, strict=True))


def test_flipped_labels_have_momentum_too():
    settings = {"defense": "oracle", "attack": "label_flip", "lr": 1e-20}
    first, second = (played.forgery.rows for played in rounds_of(2, **settings))
    torch.testing.assert_close(rounds_of(2, client_momentum=0.5, **settings)[1].forgery.rows, first / 4 + second / 2)


@pytest.mark.parametrize("local_steps", [1, 8])
def test_a_simulated_client_keeps_its_donor_through_its_local_steps(local_steps):
    (played,) = rounds_of(1, mu=1, public_fraction=1, lr=1e-6, local_steps=local_steps)
    simulated = played.context.probe.simulated_updates(10, np.random.default_rng(0), per_donor=True)
    # The last ten entries belong to the classes' biases, and only those of a batch's own labels are negative.
    assert (simulated[:, -10:] < 0).sum(dim=1).tolist() == [1] * 10
