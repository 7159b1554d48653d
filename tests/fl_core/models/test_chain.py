"""The quick path for a `Sequential` against the general one, which the same layers take inside another module."""

import numpy as np
import pytest
import torch
from torch import nn

from fl_core import Model
from tests.trials import new_trial, play


def convolutional():
    features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 100, 3), nn.ReLU(), nn.MaxPool2d(2))
    head = [nn.Linear(400, 130), nn.ReLU(inplace=True), nn.Dropout(0.5), nn.Linear(130, 10)]
    return nn.Sequential(features, nn.Dropout(0.25), nn.Flatten(), *head)


def wide_from_the_start():
    twice = nn.Tanh()
    wide = [nn.Linear(64, 800, bias=False), twice, nn.Linear(800, 70), twice]
    return nn.Sequential(nn.Flatten(), *wide, nn.Linear(70, 10))


def tied():
    twice = nn.Linear(64, 64)
    return nn.Sequential(nn.Flatten(), twice, nn.Tanh(), twice, nn.Linear(64, 10))


def dense():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 20), nn.ReLU(), nn.Linear(20, 10))


class Opaque(nn.Sequential):
    pass


class Layers(Model):
    maker: str
    opaque: bool = False

    def build(self, shape, classes):
        module = globals()[self.maker]()
        return Opaque(*module) if self.opaque else module


Layers.name = "layers"
WORK = [
    {},
    {"local_steps": 3, "augment": True},
    {"local_steps": 3, "batch_size": 40},
    {"local_steps": 2, "client_optimizer": {"name": "sgd", "momentum": 0.5}},
    {"local_epochs": 1, "clients": 60, "clients_per_round": 5},
]


def first_round(model, work):
    return play(new_trial(**{"model": model, "clients": 3, "byzantine": 0, "batch_size": 7, "lr": 0.2} | work), 1)[0]


@pytest.mark.parametrize("work", WORK, ids=str)
@pytest.mark.parametrize("maker", ["convolutional", "wide_from_the_start", "tied"])
def test_the_quick_path_sends_the_same_updates_with_the_same_dropout(maker, work):
    quick, general = (first_round(Layers(maker=maker, opaque=opaque), work) for opaque in (False, True))
    assert quick.context.probe.network.joins_steps == (maker != "tied")
    assert not general.context.probe.network.joins_steps
    torch.testing.assert_close(quick.received.rows, general.received.rows)


@pytest.mark.parametrize("maker", ["dense", "convolutional"])
def test_a_server_that_imitates_local_steps_gets_the_same_update(maker):
    probes = (first_round(Layers(maker=maker, opaque=each), {"local_steps": 3}).context.probe for each in (False, True))
    quick, general = (probe.update_on(probe.samples.take(np.arange(9)), np.random.default_rng(0)) for probe in probes)
    torch.testing.assert_close(quick, general)
