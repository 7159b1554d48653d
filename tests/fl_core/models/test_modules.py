"""Modules as people write them: with buffers, lazy layers, their own randomness, ids, and several outputs."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from fl_core import Attack, Dataset, DataSource, InputError, Model, run_trial
from tests.trials import SMALL, new_trial, play, result_of, rows_of

WRAPPERS = {
    "plain": lambda logits, x: logits,
    "tuple": lambda logits, x: (logits, x),
    "second": lambda logits, x: (x, logits),
    "mapping": lambda logits, x: {"features": x, "logits": logits},
    "object": lambda logits, x: SimpleNamespace(logits=logits),
    "numpy": lambda logits, x: logits * np.random.rand(),
    "python": lambda logits, x: logits * random.random(),
    "torch": lambda logits, x: logits + torch.randn_like(logits),
}


class Wrapped(nn.Linear):
    def forward(self, x):
        self.calls += self.form == "counter"
        return WRAPPERS.get(self.form, WRAPPERS["plain"])(super().forward(x.flatten(1)) * self.calls, x)


class Own(Model):
    form: str

    def build(self, shape, classes):
        if self.form == "lazy":
            return nn.Sequential(nn.Flatten(), nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.Linear(4, classes))
        if self.form == "ids":
            return nn.Sequential(nn.Embedding(20, 4), nn.Flatten(), nn.Linear(4 * shape[0], classes))
        module = Wrapped(64, classes)
        module.form, module.calls = self.form, 1
        return module


class Ids(DataSource):
    tokens: bool

    def load(self, files):
        x = np.random.default_rng(0).integers(20, size=(600, 3))
        return Dataset(x[:500], x[:500, 0] % 2, x[500:], x[500:, 0] % 2, tokens=self.tokens)


class OnStatistics(Attack):
    """An honest update, but for the running statistics."""

    value: float

    def craft(self, view):
        row = view.honest.mean.clone()
        row[view.honest.layout.trainable_size :] = self.value
        return row


Own.name, Ids.name, OnStatistics.name = "own", "ids", "on_statistics"
NORMALISED = Own(form="lazy")


@pytest.mark.parametrize("form", ["tuple", "second", "mapping", "object"])
def test_the_logits_are_found_among_the_outputs(form):
    assert rows_of(result_of(model=Own(form=form))) == rows_of(result_of(model=Own(form="plain")))


@pytest.mark.parametrize("form", ["lazy", "numpy", "python", "torch"])
def test_whatever_a_module_draws_follows_the_seed(form):
    def rows(elsewhere):
        for seed_globally in (torch.manual_seed, np.random.seed, random.seed):
            seed_globally(elsewhere)
        return rows_of(result_of(model=Own(form=form)))

    assert rows(1) == rows(2)


def test_state_outside_the_buffers_is_refused():
    with pytest.raises(InputError, match=r"cannot be seeded \(in calls\)"):
        new_trial(model=Own(form="counter"))


@pytest.mark.parametrize(("tokens", "dtype"), [(True, np.int64), (False, np.float32)])
def test_ids_reach_an_embedding(tokens, dtype):
    assert Ids(tokens=tokens).load(None).x_train.dtype == dtype
    assert (
        run_trial({"dataset": Ids(tokens=tokens), "model": Own(form="ids"), "rounds": 60, "lr": 1}).final_accuracy == 1
    )


def test_running_statistics_pass_through_the_defence():
    trial = new_trial(model=NORMALISED, defense="krum", attack=OnStatistics(value=1e6))
    before = trial.model_builder()[2]
    (played,) = play(trial, 1)
    after, chosen = trial.model_builder()[2], played.received.layout.split(played.aggregate.vector)
    assert not played.aggregate.weights[10:].any()
    for name in ("running_mean", "running_var"):
        assert chosen[f"2.{name}"].any()
        torch.testing.assert_close(getattr(after, name), getattr(before, name) - 0.1 * chosen[f"2.{name}"])


def test_a_variance_stays_positive_under_the_mean():
    result = run_trial(SMALL | {"model": NORMALISED, "attack": OnStatistics(value=100), "rounds": 1})
    assert result.status == "completed" and 0 < result.model()[2].running_var.min() < 1e-6


def test_a_batch_of_one_sample_is_normalised_too():
    assert result_of(model=NORMALISED, batch_size=1).status == "completed"
