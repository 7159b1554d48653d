"""An attack's reach into its own clients, and no others."""

import numpy as np
import pytest
import torch

from fl_core import Attack, Preparation, Samples
from tests.trials import digits, finish, new_trial, play, rounds_of, rows_of

SCATTERED = {"name": "static", "slots": "random"}
HEARD = []


class Insider(Attack):
    radius: float = 1e9

    def prepare(self, start):
        HEARD.append(start)
        heard = start.state.get("heard", torch.tensor(0)) + 1
        return Preparation({"heard": heard}, {"label": heard % 10})

    def poison(self, batch, client):
        return Samples(batch.x, torch.full_like(batch.y, int(client.instructions["label"])))

    def constrain(self, update, client):
        return update * min(1, self.radius / update.norm())

    def craft(self, view):
        return view.own_updates


Insider.name = "insider"


def test_only_attackers_train_on_poison():
    ((clean,), (poisoned,)) = (rounds_of(1, attack=attack, schedule=SCATTERED) for attack in ("none", Insider()))
    attackers = poisoned.cohort.byzantine
    assert torch.equal(poisoned.received.rows[~attackers], clean.received.rows[~attackers])
    # The gradient of the last bias is negative only for a label that the batch holds.
    assert (poisoned.received.rows[attackers, -10:] < 0).nonzero()[:, 1].tolist() == [1, 1]


@pytest.mark.parametrize("local", [{"local_steps": 4}, {"local_epochs": 1}], ids=str)
def test_local_steps_are_constrained(local):
    (played,) = rounds_of(1, attack=Insider(radius=0.01), **local)
    norms, attackers = played.received.norms, played.cohort.byzantine
    assert norms[attackers] == pytest.approx(0.01) and norms[~attackers].min() > 0.1


def test_an_attack_hears_of_rounds_in_which_it_has_no_client():
    HEARD.clear()
    rounds = rounds_of(12, attack=Insider(), clients_per_round=3, schedule={"name": "pretense", "honest_rounds": 2})
    assert [start.round for start in HEARD] == [*range(1, 13)]
    assert [int(start.state.get("heard", 0)) for start in HEARD] == [*range(12)]
    assert [start.f for start in HEARD] == [played.cohort.byzantine.sum() for played in rounds]
    assert {bool(start.f) for start in HEARD[2:]} == {False, True}


def test_its_memory_survives_a_restore():
    first, resumed = (new_trial(attack=Insider(), clients_per_round=5, local_steps=2) for _ in range(2))
    first.advance()
    resumed.restore(first.checkpoint())
    assert rows_of(finish(first)) == rows_of(finish(resumed))


def images_of(samples):
    return {row.tobytes() for row in np.asarray(samples)}


@pytest.mark.parametrize("schedule", [SCATTERED, {"name": "randomized", "period": 1}], ids=str)
def test_its_data_is_that_of_the_clients_that_it_holds(schedule):
    trial = new_trial(attack=Insider(), schedule=schedule, seed=1)
    for played in play(trial, 1) + play(trial, 1):
        start = next(start for start in reversed(HEARD) if start.round == played.cohort.round)
        held = np.concatenate([trial._shards[client] for client in played.cohort.attackers])
        assert played.cohort.attackers.tolist() != [10, 11]
        assert images_of(start.own_data.samples.x) == images_of(digits().x_train[held])


@pytest.mark.parametrize("donors", ["honest", "byzantine"])
def test_donors_follow_who_is_really_byzantine(donors):
    trial = new_trial(attack="alie", schedule=SCATTERED, seed=1, public_donors=donors, public_fraction=1)
    (played,) = play(trial, 1)
    giving = np.flatnonzero(played.cohort.roles == (donors == "byzantine"))
    given = np.concatenate([trial._shards[client] for client in giving])
    assert images_of(played.context.probe.samples.x) == images_of(digits().x_train[given])
