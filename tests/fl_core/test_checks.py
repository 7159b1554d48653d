"""The contract checks catch what they promise to."""

import random

import numpy as np
import pytest
import torch
from pydantic import PrivateAttr
from torch import nn

from fl_core import Aggregate, Attack, Dataset, DataSource, Forgery, Model, Rule
from fl_core.testing import check_attack, check_dataset, check_model, check_rule
from tests.trials import finish, new_trial, rows_of


class Faulty(Rule):
    fault: str
    _kept: dict = PrivateAttr(default_factory=dict)

    def combine(self, updates, context):
        median, state = updates.median, context.state
        if self.fault == "late_nan":
            return Aggregate(median * (torch.nan if state else 1), state={"last": median})
        if self.fault == "object":
            return Aggregate(median, state={"seen": {1, 2}})
        if self.fault == "in_place":
            return Aggregate(median, state={"sum": state["sum"].add_(1) if state else torch.zeros(1)})
        if self.fault == "metric":
            return Aggregate(median, metrics={3: 1.0})
        if self.fault == "hidden":
            earlier, self._kept["last"] = self._kept.get("last", median), median
            return median if context.round == 1 else (median + earlier) / 2
        return Aggregate(median * (1 + state.get("count", 0) % 2), state={"count": state.get("count", 0) + 1})


class Forgetful(Attack):
    _kept: list = PrivateAttr(default_factory=list)

    def craft(self, view):
        self._kept.extend([1] * (view.round > 1))
        return Forgery(view.honest.mean * len(self._kept))


class Noisy(nn.Linear):
    rng = np.random.default_rng()

    def forward(self, x):
        return super().forward(x.flatten(1)) * (1 + self.rng.random() * self.training)


class Built(Model):
    fault: str = ""

    def build(self, shape, classes):
        if self.fault == "noise":
            return Noisy(64, classes)
        layer = nn.Linear(64, classes + (self.fault == "shape"))
        if self.fault == "start":
            nn.init.constant_(layer.bias, random.SystemRandom().random())
        return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Dropout(), layer)


class Loaded(DataSource):
    fault: str = ""

    def load(self, files):
        x = (np.random if self.fault == "unseeded" else np.random.default_rng(0)).normal(size=(40, 2))
        x[0, 0] *= np.nan if self.fault == "nan" else 1
        y, test = np.arange(40) % 2, slice(10) if self.fault == "leak" else slice(30, 40)
        return Dataset(x[:30], y[:30], x[test], y[test])


for piece in (Faulty, Forgetful, Built, Loaded):
    piece.name = piece.__name__.lower()


@pytest.mark.parametrize(
    ("check", "piece", "reason"),
    [
        (check_rule, Faulty(fault="late_nan"), "in round 2, its result is not finite"),
        (check_rule, Faulty(fault="object"), "checkpoint cannot hold.*seen"),
        (check_rule, Faulty(fault="in_place"), "changed the state"),
        (check_rule, Faulty(fault="metric"), "name must be text"),
        (check_rule, Faulty(fault="hidden"), "differs after a restore"),
        (check_attack, Forgetful(), "differs after a restore"),
        (check_model, Built(fault="noise"), "cannot be seeded"),
        (check_model, Built(fault="shape"), "logits of shape"),
        (check_model, Built(fault="start"), "two different initial models"),
        (check_dataset, Loaded(fault="unseeded"), "differs from one load to the next"),
        (check_dataset, Loaded(fault="nan"), "x_train"),
        (check_dataset, Loaded(fault="leak"), "also a training sample"),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_a_fault_is_caught(check, piece, reason):
    with pytest.raises(AssertionError, match=reason):
        check(piece)


@pytest.mark.parametrize(
    ("check", "piece"),
    [
        (check_model, "mlp"),
        (check_model, "cnn"),
        (check_model, Built()),
        (check_dataset, "digits"),
        (check_dataset, Loaded()),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_a_sound_piece_passes(check, piece):
    assert check(piece) is None


def test_a_plain_number_in_a_state_passes_and_survives_a_checkpoint():
    check_rule(rule := Faulty(fault="none"))
    first, resumed = new_trial(defense=rule), new_trial(defense=rule)
    first.advance()
    resumed.restore(first.checkpoint())
    assert rows_of(finish(first)) == rows_of(finish(resumed))
