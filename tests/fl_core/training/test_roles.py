"""By default, nothing that a defence is handed tells it who attacks."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from fl_core import Settings
from fl_core.training.cohorts import cohorts
from tests.trials import reverse, rounds_of

SCHEDULES = ["static", "window", {"name": "pretense", "honest_rounds": 0}, "dynamic", "randomized"]
SCHEDULES += [{"name": "randomized", "change": "switch"}]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_every_client_is_as_likely_to_attack(schedule):
    settings = (Settings.parse({"schedule": schedule, "attack": reverse(1), "seed": seed}) for seed in range(300))
    times = np.sum([next(cohorts(each)).roles for each in settings], axis=0)
    assert chisquare(times).pvalue > 0.001


@pytest.mark.parametrize("amount", [{"public_size": 50}, {"public_fraction": 0.1}], ids=str)
def test_the_public_set_and_the_senders_are_the_same_whoever_attacks(amount):
    common = {"defense": "fltrust", "attack": reverse(1), "mu": 0.9} | amount
    one, other = (
        rounds_of(1, **common, byzantine=f, schedule={"name": "static", "slots": slots})[0]
        for f, slots in ((2, "last"), (5, "random"))
    )
    ours, theirs = one.context.probe, other.context.probe
    assert torch.equal(ours.samples.x, theirs.samples.x) and len(ours.donors) == 12
    assert [list(rows) for rows in ours.donors] == [list(rows) for rows in theirs.donors]
    assert list(one.received.senders) == list(other.received.senders) == list(range(12))
    assert list(one.received.counts) == list(other.received.counts)
