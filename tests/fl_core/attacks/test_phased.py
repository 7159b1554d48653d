"""A preparation and a strike, and the rounds that such trials share."""

import pytest
import torch

from fl_core import InputError, Settings, run_trial
from fl_core.testing import check_attack
from fl_core.training.prefixes import Prefixes, ends_prefix, prefix_of
from fl_core.training.trial import Trial
from tests.fl_core.attacks.rows import sent_rows
from tests.trials import digits, rounds_of

SWELL = {"name": "mix", "mean": 1, "sensitivity": 1}
ZEROS = {"name": "mix", "mean": 0}


def phased(first, then, last):
    return {"name": "phased", "first": first, "then": then, "last": last}


def test_the_attackers_are_honest_until_the_last_rounds():
    played, calm = (rounds_of(4, rounds=4, attack=attack) for attack in (phased(None, ZEROS, 2), "none"))
    assert [bool(sent_rows(each).any()) for each in played] == [True, True, False, False]
    assert torch.equal(played[1].received.rows, calm[1].received.rows)


def test_the_strikes_backdoor_is_measured_once_it_has_begun():
    attack = phased("label_flip", {"name": "backdoor", "trigger": "motif"}, 2)
    assert list(run_trial({"attack": attack, "rounds": 6, "eval_every": 2}).history("attack_success_rate")) == [6]


@pytest.mark.parametrize(
    ("first", "strikes", "settings"),
    [
        (SWELL, ("optimizing", {"name": "mix", "backdoor": 1}), {"defense": "guarded_tailor", "public_size": 50}),
        (None, ("label_flip", "cover_stamp"), {"client_momentum": 0.9}),
        (None, ("alie", "fang"), {"clients_per_round": 6, "byzantine": 5, "defense": "comed"}),
    ],
)
def test_a_trial_that_goes_on_from_anothers_prefix_equals_one_from_round_1(first, strikes, settings):
    run = {"rounds": 8, "eval_every": 6, "model": {"name": "mlp", "hidden": [8]}} | settings
    earlier, later = (
        Settings.parse(run | {"attack": phased(first, *each)}) for each in zip(strikes, (1, 2), strict=True)
    )
    data, prefixes = digits(), Prefixes()
    leader, follower = (Trial(each, data, torch.device("cpu")) for each in (earlier, later))
    leader.advance()
    assert ends_prefix(leader)
    prefixes.put(earlier, leader.checkpoint())
    follower.restore(prefixes.get(later)[0])
    follower.advance()
    alone = run_trial(later)
    assert (follower.result.rounds, follower.result.clients) == (alone.rounds, alone.clients)
    assert follower.result.history("attack_success_rate") == alone.history("attack_success_rate")


def test_trials_share_no_prefix_if_anything_before_the_strike_differs():
    def prefix(first=None, last=2, **changes):
        return prefix_of(Settings.parse({"rounds": 8, "eval_every": 6, "attack": phased(first, ZEROS, last)} | changes))

    others = [prefix(SWELL), prefix(seed=1), prefix(lr=0.3), prefix(rounds=9), prefix(defense="krum")]
    assert prefix() == prefix(last=1) and len({prefix(), *others}) == 6
    assert prefix(last=3) is None


def test_the_push_for_sensitivity_lets_the_last_layer_move_the_logits_further_and_costs_little():
    run = {"model": "mlp", "defense": "mean", "mu": 0.5, "lr": 0.1, "rounds": 150, "eval_every": 150}
    plain, prepared = (run_trial(run | {"attack": SWELL | {"sensitivity": length}}) for length in (0, 0.7))
    x = torch.from_numpy(digits().x_test)
    before, after = (each.model()[:-1](x).mean(dim=0).norm() for each in (plain, prepared))
    assert after > 2 * before and prepared.final_accuracy > plain.final_accuracy - 0.06


@pytest.mark.long
def test_it_keeps_the_contract():
    check_attack(phased("backdoor", {"name": "optimizing", "harm": "class", "weakest": True}, 4))


@pytest.mark.parametrize(
    ("attack", "cause"),
    [(phased(None, "none", 1), "then cannot be none"), (SWELL, "needs a model with a hidden layer")],
)
def test_a_phase_that_would_do_nothing_is_refused(attack, cause):
    with pytest.raises(InputError, match=cause):
        rounds_of(1, attack=attack, model="logreg")


def test_swapping_like_classes_wears_down_a_rule_that_works_by_coordinate():
    run = {"model": "logreg", "defense": "trimmed_mean", "byzantine": 4, "mu": 0.5, "rounds": 60, "lr": 0.5}
    swapped, exchanged, fixed = (
        run_trial(run | {"attack": {"name": "mix", push: 1, "shape": "even", "length": 100}}).final_accuracy
        for push in ("swapped", "exchanged", "fixed")
    )
    assert max(swapped, exchanged) < fixed - 0.2
