import pytest
import torch

from fl_core import Infeasible, InputError, craft
from fl_core.testing import check_attack
from tests.trials import finish, new_trial, randn, result_of, reverse, rounds_of, rows_of

HONEST = randn(10, 20)
SAMPLED = {"clients": 100, "byzantine": 20, "clients_per_round": 20, "assumed_byzantine": "auto", "defense": "comed"}


def combined(*attacks, **options):
    return {"name": "combined", "attacks": attacks, **options}


def test_each_attack_gets_its_share_of_the_clients():
    rows = craft(combined(reverse(1), combined(reverse(2), reverse(3)), shares=[3, 2]), HONEST, 5)
    torch.testing.assert_close(rows, -torch.tensor([1.0, 1, 1, 2, 3])[:, None] * HONEST.mean(0))


def test_a_client_keeps_its_attack_under_sampling_and_trains_as_it_would_alone():
    attacks = ("label_flip", {"name": "neurotoxin", "steps": 3}, "sign_flip", reverse(2))
    settings = SAMPLED | {"defense": "oracle", "local_steps": 2}
    together, seen = rounds_of(5, **settings, attack=combined(*attacks)), set()
    for group, attack in enumerate(attacks):
        for both, alone in zip(together, rounds_of(5, **settings, attack=attack), strict=True):
            drawn = both.cohort.senders[both.cohort.byzantine]
            for row in (both.cohort.attackers.searchsorted(drawn) // 5 == group).nonzero()[0]:
                torch.testing.assert_close(both.forgery.rows[row], alone.forgery.rows.expand(len(drawn), -1)[row])
                seen.add(group)
    assert seen == {0, 1, 2, 3}


def test_of_two_backdoors_the_stronger_counts():
    result = result_of(attack=combined("backdoor", {"name": "blended", "target": 4}))
    first, second = (result.history(f"attack_success_rate.{number}")[6] for number in (1, 2))
    assert first != second and result.history("attack_success_rate")[6] == max(first, second)


@pytest.mark.long
def test_it_keeps_the_contract_with_attacks_that_remember():
    check_attack(combined("poisonedfl", "neurotoxin"))


@pytest.mark.parametrize("training", [{"local_epochs": 1}, {"local_steps": 2, "client_momentum": 0.5}])
def test_every_attack_with_a_memory_goes_on_from_a_checkpoint_under_sampling(training):
    attack = combined("a3fl", "neurotoxin", "dba", "poisonedfl", "mpaf", "sparse", "rop")
    settings = SAMPLED | training | {"attack": attack, "schedule": {"name": "window", "start": 2, "stop": 5}}
    first, second = new_trial(**settings), new_trial(**settings)
    first.advance()
    second.restore(first.checkpoint())
    assert rows_of(finish(second)) == rows_of(finish(first)) and first.result.status == "completed"


def test_bad_input():
    with pytest.raises(Infeasible, match="leaves sign_flip none of the 2 attackers"):
        result_of(attack=combined("alie", "sign_flip", shares=[9, 1]))
    with pytest.raises(InputError, match="shares has 1 entries"):
        result_of(attack=combined("alie", "sign_flip", shares=[1]))
    with pytest.raises(InputError, match="target = 12"):
        result_of(attack=combined("alie", {"name": "backdoor", "target": 12}))
