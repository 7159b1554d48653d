"""A cohort that is drawn from a population."""

import pytest
import torch
from scipy.stats import hypergeom

from fl_core import Infeasible, Settings
from fl_core.ground.registry import catalogue
from tests.trials import metric, new_trial, play, result_of, reverse, rounds_of

SHAPES = [
    {"clients": 100, "clients_per_round": 20, "byzantine": 20},
    {"clients": 1000, "clients_per_round": 50, "byzantine": 100},
]
TOO_MANY_SUBSETS = {"brute_force", "smea"}  # they are given the largest f whose subsets they can search, which is slow
NEEDED = {
    "mix": {"attack": {"name": "mix", "mean": -1}},
    "reverse": {"attack": reverse(2)},
    "missing_classes": {"public_classes": [0, 1, 2]},
}


@pytest.mark.parametrize("shape", SHAPES, ids=["100", "1000"])
def test_the_assumed_f_is_a_high_quantile_within_the_rules_limit(shape):
    quantile = hypergeom.ppf(0.99, shape["clients"], shape["byzantine"], shape["clients_per_round"])
    limits = {"comed": (shape["clients_per_round"] - 1) // 2, "bulyan": (shape["clients_per_round"] - 3) // 4}
    for rule, limit in limits.items():
        assert Settings.parse(shape | {"defense": rule}).assumed_f == min(quantile, limit)


def test_without_auto_the_refusal_names_it():
    with pytest.raises(Infeasible, match="assumed_byzantine = auto"):
        Settings.parse(SHAPES[0] | {"defense": "krum", "assumed_byzantine": 20}).check()


def test_a_cohort_in_which_the_rule_could_assume_no_attacker_is_refused():
    with pytest.raises(Infeasible, match="bulyan needs"):
        Settings.parse(SHAPES[0] | {"clients_per_round": 5, "defense": "bulyan"}).check()


def test_without_sampling_f_is_never_lowered():
    with pytest.raises(Infeasible, match="krum needs"):
        Settings.parse({"clients": 6, "clients_per_round": 6, "defense": "krum"}).check()


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(catalogue()["defense"].keys() - TOO_MANY_SUBSETS))
def test_every_defence_runs(name):
    for shape in SHAPES:
        settings = {"defense": name} | shape | {"attack": "alie", "rounds": 2}
        assert result_of(**settings).status == "completed"


@pytest.mark.long
@pytest.mark.parametrize("name", catalogue()["attack"])
def test_every_attack_runs(name):
    for shape in SHAPES:
        settings = {"attack": name} | NEEDED.get(name, {}) | shape | {"defense": "comed", "rounds": 2}
        assert result_of(**settings).status == "completed"


CROWDED = {"clients": 12, "clients_per_round": 3, "byzantine": 5, "defense": "comed"}


@pytest.mark.parametrize("attack", ["alie", "mimic", "min_max", "sign_flip", "tuned"])
def test_a_round_of_attackers_only_is_played(attack):
    rounds = [played for played in rounds_of(40, attack=attack, **CROWDED) if played.cohort.byzantine.all()]
    assert rounds and all(played.aggregate.vector.isfinite().all() for played in rounds)
    assert all(torch.equal(played.aggregate.vector, played.received.median) for played in rounds)


def test_the_oracle_then_takes_no_step():
    rounds = rounds_of(40, attack=reverse(2), **CROWDED | {"defense": "oracle"})
    assert [not played.aggregate.vector.any() for played in rounds] == [p.cohort.byzantine.all() for p in rounds]


def test_the_share_of_rounds_with_more_attackers_than_assumed():
    settings = CROWDED | {"attack": reverse(2), "rounds": 40, "eval_every": 40}
    crowded = [played.cohort.byzantine.sum() > 1 for played in rounds_of(40, **settings)]
    assert metric(result_of(**settings), "overrun_share") == [sum(crowded) / 40] != [0]


def test_only_those_who_were_drawn_have_rows():
    settings = SHAPES[1] | {"defense": "krum", "rounds": 2, "eval_every": 1}
    rows = result_of(**settings).clients
    for played in play(new_trial(**settings), 2):
        own = [row for row in rows if row["round"] == played.cohort.round]
        assert [row["client"] for row in own] == played.cohort.senders.tolist()
        assert [row["weight"] for row in own] == played.aggregate.weights.tolist()
