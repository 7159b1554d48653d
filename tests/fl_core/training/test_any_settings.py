"""Whatever valid settings are drawn, a trial completes, diverges or is infeasible, and a restore changes nothing."""

import numpy as np
import pytest

from fl_core import Infeasible, Settings
from fl_core.ground.registry import catalogue
from tests.trials import SMALL, finish, new_trial, rows_of

REQUIRED = {"reverse": {"epsilon": 3}, "step": {"every": 2}}
CHOICES = {
    "clients": [3, 7, 12, 25],
    "byzantine": [0, 1, 2, 5],
    "assumed_byzantine": ["auto", 1],
    "clients_per_round": [2, 3, 7],
    "visible_honest": [1, 3],
    "mu": [0.5, 1],
    "partition": [{"name": "dirichlet", "alpha": 0.5}, "shards"],
    "public_size": [1, 12],
    "public_classes": [[0, 1, 2]],
    "public_poison": ["flip", "random"],
    "validation_fraction": [0.2],
    "batch_size": [1, 33],
    "lr": [1e-6, 5, 1e6],
    "local_steps": [3],
    "client_optimizer": ["adam", {"name": "sgd", "momentum": 0.9, "proximal": 0.1}],
    "client_momentum": [0.9],
    "server_optimizer": ["adam", "yogi"],
    "weight_decay": [0.01],
    "weighting": ["samples"],
    "augment": [True],
    "model": ["logreg", {"name": "cnn", "channels": [2], "hidden": 4}],
    "metrics": [["macro_f1", "auc", "class_accuracy"]],
}


def names(kind):
    return [name for name, piece in catalogue()[kind].items() if piece.__module__.startswith("fl_core.")]


def drawn(seed):
    rng = np.random.default_rng(seed)

    def one(values):
        return values[rng.integers(len(values))]

    def piece(kind):
        name = names(kind)[seed % len(names(kind))] if kind == "defense" else one(names(kind))
        return {"name": name, **REQUIRED.get(name, {})}

    settings = {key: one(values) for key, values in CHOICES.items() if rng.random() < 0.2}
    settings |= {kind: piece(kind) for kind in ("defense", "attack")}
    settings |= {kind: piece(kind) for kind in ("schedule", "lr_schedule") if rng.random() < 0.25}
    if "pre" in catalogue()["defense"][settings["defense"]["name"]].model_fields and rng.random() < 0.3:
        settings["defense"]["pre"] = [piece("pre")]
    return settings | {"seed": seed}


def ran(settings):
    Settings.parse(SMALL | settings)
    try:
        first = new_trial(**settings)
    except Infeasible:
        return False
    first.advance()
    second = new_trial(**settings)
    second.restore(first.checkpoint())
    assert finish(first).status in ("completed", "diverged")
    assert repr(rows_of(finish(second))) == repr(rows_of(first.result))
    return True


@pytest.mark.long
@pytest.mark.parametrize("start", range(0, 250, 50))
def test_no_trial_fails(start):
    feasible = 0
    for settings in map(drawn, range(start, start + 50)):
        try:
            feasible += ran(settings)
        except Exception as error:
            raise AssertionError(settings) from error
    assert feasible > 20
