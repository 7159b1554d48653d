import io

import numpy as np
import pytest
import torch

from fl_core import InputError, run_trial
from fl_core.training import checkpoint
from fl_core.training.detection import Detection
from tests.trials import SMALL, digits, finish, new_trial, result_of, reverse, rounds_of, rows_of

STATEFUL = [
    {"defense": "gaa", "attack": "sign_flip", "schedule": "randomized", "client_momentum": 0.9},
    {"defense": {"name": "gaa", "features": "agreement"}, "attack": "tuned", "clients_per_round": 9},
    {"defense": {"name": "centered_clipping", "radius": 1}, "attack": "mimic", "server_momentum": 0.5, "augment": True},
    {
        "defense": "mean",
        "attack": "label_flip",
        "schedule": {"name": "randomized", "period": 2},
        "client_momentum": 0.5,
    },
    {"defense": "guided_tailor", "attack": "stochastic", "local_steps": 2, "schedule": "dynamic"},
    {
        "defense": {"name": "robust_tailor", "simulate_every": 5},
        "attack": {"name": "attack_tailor", "simulate_every": 4, "attacks": ["mimic", "alie"]},
    },
]


def test_it_learns():
    result = run_trial({"dataset": "digits", "defense": "comed", "rounds": 100, "lr": 0.1})
    assert result.status == "completed" and result.final_accuracy > 0.88


def test_a_seed_fixes_every_bit_and_no_global_generator_is_touched():
    states = torch.get_rng_state(), np.random.get_state()[1].copy()
    settings = SMALL | {"defense": "robust_tailor", "attack": "gaussian", "model": "cnn"}
    first, again, other = (rows_of(run_trial(settings | {"seed": seed})) for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(states[0], torch.get_rng_state()) and (states[1] == np.random.get_state()[1]).all()


@pytest.mark.parametrize("settings", STATEFUL, ids=lambda settings: str(settings["defense"]))
def test_a_checkpoint_holds_all_state(settings):
    settings = settings | {"rounds": 13}
    trial = new_trial(**settings)
    while not trial.finished:
        trial.advance()
        if not trial.finished:
            content, trial = trial.checkpoint(), new_trial(**settings)
            trial.restore(content)
    assert rows_of(trial.result) == rows_of(result_of(**settings))


def test_a_checkpoint_is_never_unpickled():
    buffer = io.BytesIO()
    np.savez(buffer, header=np.array([{"version": 1}], dtype=object))
    with pytest.raises(checkpoint.DamagedCheckpoint, match="allow_pickle"):
        new_trial().restore(buffer.getvalue())


def test_a_newer_checkpoint_is_named(monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(checkpoint, "CHECKPOINT_VERSION", 99)
        content = new_trial().checkpoint()
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        new_trial().restore(content)


def test_the_last_round_is_always_evaluated_and_the_tail_is_the_last_third():
    result = result_of(rounds=20, eval_every=3)
    assert [row["round"] for row in result.rounds] == [3, 6, 9, 12, 15, 18, 20]
    tail = [row["test_accuracy"] for row in result.rounds[-3:]]
    summary = result.summary()
    assert (summary["final_accuracy"], summary["tail_accuracy"], summary["tail_std"]) == (
        tail[-1],
        np.mean(tail),
        np.std(tail),
    )


def test_evaluating_more_often_changes_nothing():
    settings = {"defense": "robust_tailor", "attack": "attack_tailor"}
    assert result_of(eval_every=1, **settings).rounds[-1]["test_loss"] == result_of(**settings).rounds[-1]["test_loss"]


def test_the_scores_are_those_of_the_final_model():
    trial = new_trial(rounds=30)
    last = finish(trial).rounds[-1]
    torch.nn.utils.vector_to_parameters(trial._server.parameters, trial._network.module.parameters())
    logits, labels = trial._network.module(torch.from_numpy(digits().x_test)), torch.from_numpy(digits().y_test)
    right = (logits.argmax(dim=1) == labels).double()
    assert last["test_accuracy"] == pytest.approx(right.mean().item())
    assert last["worst_class_accuracy"] == pytest.approx(min(right[labels == c].mean().item() for c in range(10)))
    assert last["test_loss"] == pytest.approx(torch.nn.functional.cross_entropy(logits, labels).item())


def test_rows_hold_means_since_the_last_evaluation():
    settings = {"defense": "krum", "attack": reverse(0.5), "schedule": {"name": "pretense", "honest_rounds": 4}}
    rounds, result = rounds_of(6, **settings)[3:], result_of(**settings)
    error = np.mean([(played.aggregate.vector - played.honest_mean).norm() for played in rounds])
    assert result.rounds[1]["aggregation_error"] == pytest.approx(error)
    assert [row["weight"] for row in result.clients[12:]] == pytest.approx(
        np.mean([r.aggregate.weights for r in rounds], 0)
    )
    assert [row["byzantine_share"] for row in result.clients[12:]] == list(rounds[-1].cohort.roles * 2 / 3)
    assert {row["weight"] for row in result_of(defense="comed").clients} == {None}


@pytest.mark.parametrize(
    "settings",
    [{"attack": reverse(100)}, {"attack": "nonfinite"}, {"defense": "robust_tailor", "attack": "tuned", "lr": 1e25}],
    ids=str,
)
def test_divergence_is_a_result(settings):
    result = result_of(**{"rounds": 95, "eval_every": 10} | settings)
    assert result.status == "diverged" and result.diverged_round < 90
    assert [row["round"] for row in result.rounds] == [*range(10, 100, 10), 95]
    after = [row["test_accuracy"] for row in result.rounds if row["round"] >= result.diverged_round]
    assert set(after) == {0} == {result.final_accuracy}


def test_detection_counts():
    detection = Detection()
    detection.add(np.array([0.6, 0.05, 0.05, 0.3]), np.array([False, False, True, True]))
    detection.add(np.array([0.5, 0.5, 0, 0]), np.array([False, False, False, True]))
    assert detection.summary() == {"detection_precision": 2 / 4, "detection_recall": 2 / 3, "detection_auc": 5 / 7}
    assert set(Detection().summary().values()) == {None}


@pytest.mark.real_data
@pytest.mark.slow
def test_mnist_shows_krums_weak_spot(data_dir):
    common = {"dataset": "mnist", "attack": reverse(0.5), "rounds": 400, "eval_every": 400}
    oracle, krum = (run_trial(common | {"defense": name}, data_dir=data_dir) for name in ("oracle", "krum"))
    assert oracle.final_accuracy > 0.87 and 0.6 < krum.final_accuracy < oracle.final_accuracy - 0.05


def test_detection_counts_the_rounds_in_which_a_pool_takes_the_mean():
    pool, last = {"name": "uniform_mix", "pool": ["mean", "krum"]}, {"name": "static", "slots": "last"}
    result = result_of(defense=pool, schedule=last, attack=reverse(3), rounds=12)
    share = sum(row["times_chosen"] for row in result.choices if row["action"] == "krum") / 12
    assert 0 < share < 1
    assert result.summary()["detection_recall"] == pytest.approx(share)
    assert np.mean([row["weight"] for row in result.clients if row["client"] == 11]) == pytest.approx((1 - share) / 12)


def test_a_pool_has_no_weights_or_detection_where_it_drew_a_rule_without_weights():
    result = result_of(defense="uniform_mix", attack=reverse(3), rounds=20, eval_every=2)
    drew_comed = {row["round"] for row in result.choices if row["action"] == "comed" and row["times_chosen"]}
    assert {row["round"] for row in result.clients if row["weight"] is None} == drew_comed and len(drew_comed) < 10
    assert [value for key, value in result.summary().items() if key.startswith("detection")] == [None] * 3


def test_a_tail_of_one_evaluation_has_no_spread():
    assert result_of(rounds=6, eval_every=3).summary()["tail_std"] is None
