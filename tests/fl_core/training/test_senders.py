"""What a rule is told of its rows, wherever it stands."""

import numpy as np
import pytest
import torch

from fl_core import Aggregate, Attack, Forgery, Infeasible, Pre, Rule, Settings, Updates
from fl_core.ground.streams import stream
from fl_core.settings.corrections import corrections
from tests.trials import new_trial, play, reverse, rounds_of

SEEN = []
UNEQUAL = {"partition": {"name": "dirichlet", "alpha": 1}, "weighting": "samples"}


class Spy(Rule):
    weighting = "It weighs nothing."

    def combine(self, updates, context):
        SEEN.append(updates)
        return updates.median


class Doubled(Pre):
    """As one was written when updates had no senders."""

    keeps_senders = True

    def transform(self, updates, context):
        return Updates(2 * updates.rows)


class Boastful(Attack):
    def craft(self, view):
        return Forgery(-view.honest.mean, counts=np.array([1e30, np.nan]))


Spy.name, Doubled.name, Boastful.name = "spy", "doubled", "boastful"
PLACES = {
    "alone": Spy(),
    "after bucketing": Spy(pre=["bucketing"]),
    "after nnm and bucketing": Spy(pre=["nnm", "bucketing"]),
    "in lfr": {"name": "lfr", "rule": Spy()},
    "after bucketing in err": {"name": "err", "rule": Spy(pre=["bucketing"])},
    "in a pool": {"name": "uniform_mix", "pool": [Spy()]},
    "in a game": {"name": "robust_tailor", "pool": [Spy()]},
}


@pytest.mark.parametrize("place", PLACES)
def test_each_row_is_made_of_the_clients_that_it_names(place):
    trial = new_trial(defense=PLACES[place], clients=30, clients_per_round=14, attack=reverse(2), **UNEQUAL)
    (played,) = play(trial, 1)
    seen, sent = SEEN[-1], dict(zip(played.cohort.senders.tolist(), played.received.rows, strict=True))
    for index, row in enumerate(seen.rows):
        members = seen.contributors(index)
        torch.testing.assert_close(row, sum(share * sent[client] for client, share in members.items()))
        assert seen.senders[index] in members
    attackers = set(played.cohort.attackers.tolist())
    honest = [row for row in range(seen.n) if not attackers & seen.contributors(row).keys() and "nnm" not in place]
    assert [seen.counts[row] for row in honest] == [
        sum(len(trial._shards[client]) for client in seen.contributors(row)) for row in honest
    ]
    assert [(each.name, each.shape) for each in seen.layout][:2] == [("1.weight", (8, 64)), ("1.bias", (8,))]


def test_all_but_the_rows_is_the_same_whoever_attacks():
    def handed(slots):
        (played,) = rounds_of(1, defense=Spy(), attack="alie", schedule={"name": "static", "slots": slots}, mu=0.5)
        seen, probe = SEEN[-1], played.context.probe
        arrays = (seen.senders, seen.counts, probe.samples.x, *probe.donors, played.context.rng.random(3))
        return played.cohort.attackers.tolist(), [each.tolist() for each in arrays], type(seen), set(vars(seen))

    (last, *first), (drawn, *second) = handed("last"), handed("random")
    assert last != drawn and first == second


def test_a_defence_is_not_handed_the_seed_from_which_the_attackers_follow():
    (played,) = rounds_of(1, seed=1234)
    rng = played.context.rng
    assert 1234 not in (rng.bit_generator.seed_seq.entropy, played.context.probe.server.rates.seed)
    assert rng.random() == stream(1234, "defense", 1).random()


def test_a_step_that_stacks_afresh_loses_no_sender():
    (played,) = rounds_of(1, defense=Spy(pre=[Doubled()]), clients_per_round=7)
    assert SEEN[-1].senders.tolist() == played.cohort.senders.tolist() and len(SEEN[-1].layout) == 4


@pytest.mark.parametrize(
    "value", [np.complex128(1j), 10**400, "many", torch.ones(2)], ids=lambda each: type(each).__name__
)
def test_a_figure_must_be_one_real_number(value):
    class Reporting(Rule):
        def combine(self, updates, context):
            return Aggregate(updates.mean, metrics={"odd": value})

    Reporting.name = "reporting"
    with pytest.raises(TypeError, match="'odd' must be one number"):
        new_trial(defense=Reporting()).advance()


def test_a_claim_is_cut_to_the_bound():
    trial = new_trial(attack=Boastful(), **UNEQUAL)
    sizes, (played,) = np.array(list(map(len, trial._shards))), play(trial, 1)
    lying = played.cohort.byzantine
    assert played.received.counts[lying].tolist() == [max(sizes), 1]
    assert played.received.counts[~lying].tolist() == sizes[~lying].tolist()
    for claim, expected in (("most", [999, 999]), ("own", sizes[lying].tolist())):
        (played,) = rounds_of(1, attack="alie", max_samples=999, attackers_claim=claim, **UNEQUAL)
        assert played.received.counts[lying].tolist() == expected


@pytest.mark.parametrize(
    "defense", ["bulyan", "fltrust", {"name": "uniform_mix", "pool": ["comed", "meamed"]}], ids=str
)
def test_a_rule_with_no_weighted_form_is_refused(defense):
    with pytest.raises(Infeasible, match="no form that weighs"):
        Settings.parse({"defense": defense, "weighting": "samples"}).check()


SCATTERED = {"name": "static", "slots": "random"}


@pytest.mark.parametrize(
    ("settings", "corrected"),
    [
        ({"defense": "zeno", "server_momentum": 0.9}, ["true_step"]),
        ({"defense": "guided_tailor", "weight_decay": 0.1}, ["true_step"]),
        ({"defense": "fltrust", "schedule": SCATTERED, "public_donors": "honest"}, ["donors"]),
        ({"attack": "missing_classes", "schedule": "randomized"}, ["attackers_data"]),
        ({"defense": Spy(pre=["bucketing"])}, ["senders"]),
        ({"defense": "zeno"}, []),
        ({"defense": "krum", "server_momentum": 0.9, "attack": "alie", "schedule": SCATTERED}, []),
        ({"defense": "gaa", "attack": "sign_flip", "schedule": "randomized"}, []),
    ],
    ids=str,
)
def test_a_correction_outdates_only_the_runs_that_it_changes(settings, corrected):
    assert corrections(Settings.parse(settings)) == corrected
