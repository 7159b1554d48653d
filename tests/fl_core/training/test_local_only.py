"""The reference in which every honest client stays alone."""

import numpy as np
import pytest
import torch

from fl_core import InputError, Settings, aggregate, run_trial
from fl_core.training.cohorts import first_attackers
from fl_core.training.setup import split_data
from tests.trials import SMALL, digits, finish, metric, new_trial, result_of, reverse, rows_of

ALONE = {"defense": "local_only", "model": "logreg", "rounds": 60, "eval_every": 60, "clients": 6}


def test_a_client_that_holds_one_class_answers_only_that_one():
    settings = ALONE | {"mu": 1, "clients": 10, "byzantine": 3, "attack": reverse(100)}
    parsed, data = Settings.parse(SMALL | settings), digits()
    shards = split_data(parsed, data).shards
    held = [data.y_train[shards[client][0]] for client in np.flatnonzero(~first_attackers(parsed))]
    result = result_of(**settings)
    # A little more, since a bias and weights that have never seen another class do not rule it out.
    assert result.final_accuracy == pytest.approx(np.mean([np.mean(data.y_test == label) for label in held]), abs=0.04)
    assert result_of(**settings | {"defense": "oracle"}).final_accuracy > 0.6


def test_balanced_batches_help_a_client_with_skewed_data():
    skewed = ALONE | {"mu": 0.8}
    plain = result_of(**skewed | {"defense": {"name": "local_only", "balanced": False}})
    assert result_of(**skewed).final_accuracy > plain.final_accuracy + 0.05


def test_no_attack_reaches_it_and_a_trigger_shows_its_base_rate():
    quiet, loud, marked = (result_of(**ALONE, attack=attack) for attack in ("none", "nonfinite", "backdoor"))
    assert quiet.rounds == loud.rounds == marked.rounds
    assert metric(marked, "attack_success_rate")[-1] < 0.2


def test_its_figures_are_the_mean_over_the_clients_and_one_that_diverges_scores_zero():
    trial = new_trial(**ALONE | {"metrics": ["macro_f1"]})
    broken, *sound = trial._lone_clients
    broken.parameters = broken.parameters * torch.nan
    result, x, y = finish(trial), torch.from_numpy(digits().x_test), torch.from_numpy(digits().y_test)
    right = [(trial._network.logits(client.parameters, x).argmax(dim=1) == y).double().mean() for client in sound]
    assert (result.status, len(sound)) == ("completed", 3)
    assert result.final_accuracy == pytest.approx(sum(right) / 4)
    assert metric(result, "macro_f1")[-1] < 0.75


def test_it_goes_on_from_a_checkpoint():
    settings = ALONE | {"rounds": 6, "eval_every": 2, "server_momentum": 0.5, "local_epochs": 1, "augment": True}
    first, second = new_trial(**settings), new_trial(**settings)
    first.advance()
    second.restore(first.checkpoint())
    assert rows_of(finish(second)) == rows_of(finish(first))


def test_it_is_no_rule():
    assert run_trial(SMALL | ALONE).model()(torch.zeros(1, 1, 8, 8)).shape == (1, 10)
    with pytest.raises(InputError, match="local_only"):
        aggregate("local_only", torch.zeros(3, 2), f=0)
