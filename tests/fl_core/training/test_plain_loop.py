"""A trial against federated training written with nothing but PyTorch.

Each client's data is one batch, so the two need not agree on an order of samples.
"""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from fl_core import Dataset, DataSource, Model, Partition, run_trial
from tests.trials import new_trial, play, randn

SIZES, LR = (40, 10, 20), 0.05
X = randn(100, 5)
Y = (X[:, 0] > 0).long() + (X[:, 1] > 0)
SHARDS = np.split(np.arange(70), np.cumsum(SIZES)[:-1])


class Points(DataSource):
    def load(self, files):
        return Dataset(X[:70].numpy(), Y[:70].numpy(), X[70:].numpy(), Y[70:].numpy())


class Unequal(Partition):
    def split(self, training, rng):
        return SHARDS


class Net(Model):
    normalised: bool = False

    def build(self, shape, classes):
        torch.manual_seed(0)
        middle = nn.BatchNorm1d(4) if self.normalised else nn.Tanh()
        return nn.Sequential(nn.Linear(5, 4, bias=False), middle, nn.Linear(4, classes))


Points.name, Unequal.name, Net.name = "points", "unequal", "net"
BASE = {"dataset": Points(), "partition": Unequal(), "clients": 3, "byzantine": 0, "batch_size": 40, "lr": LR}
BASE |= {"local_epochs": 3, "rounds": 4, "weighting": "samples", "model": Net()}


def plain_loop(model=BASE["model"], optimizer=torch.optim.SGD, proximal=0, sizes=SIZES, server=None, **options):
    shared = model.build((5,), 3)
    for _ in range(BASE["rounds"]):
        trained = []
        for shard in SHARDS:
            local = deepcopy(shared)
            steps = optimizer(local.parameters(), lr=LR, **options)
            for _ in range(BASE["local_epochs"]):
                pairs = zip(local.parameters(), shared.parameters(), strict=True)
                drift = sum((own - sent.detach()).square().sum() for own, sent in pairs)
                steps.zero_grad()
                (nn.functional.cross_entropy(local(X[shard]), Y[shard]) + proximal / 2 * drift).backward()
                steps.step()
            trained.append(local.state_dict())
        for name, value in shared.state_dict().items():
            if value.is_floating_point():
                change = sum(size * each[name] for size, each in zip(sizes, trained, strict=True)) / sum(sizes) - value
                value += server(name, change) if server else change
    return shared


def reddi(yogi):
    """Algorithm 2 of Reddi et al."""
    moments = {}

    def step(name, change):
        m, v = moments.get(name, (0, 0.001**2))
        m = 0.9 * m + 0.1 * change
        v = v - 0.01 * change**2 * torch.sign(v - change**2) if yogi else 0.99 * v + 0.01 * change**2
        moments[name] = m, v
        return 0.03 * m / (v.sqrt() + 0.001)

    return step


CASES = {
    "FedAvg": ({}, {}),
    "equal weights": ({"weighting": "equal"}, {"sizes": (1, 1, 1)}),
    "bounded weights": ({"max_samples": 15}, {"sizes": (15, 10, 15)}),
    "momentum": ({"client_optimizer": {"name": "sgd", "momentum": 0.9}}, {"momentum": 0.9}),
    "FedProx": ({"client_optimizer": {"name": "sgd", "proximal": 2}}, {"proximal": 2}),
    "both": ({"client_optimizer": {"name": "sgd", "proximal": 2, "momentum": 0.5}}, {"proximal": 2, "momentum": 0.5}),
    "Adam": ({"client_optimizer": "adam"}, {"optimizer": torch.optim.Adam}),
    "server_lr": ({"server_lr": 2.5}, {"server": lambda _, change: 2.5 * change}),
    "FedAdam": ({"server_optimizer": "adam", "server_lr": 0.03}, {"server": reddi(yogi=False)}),
    "FedYogi": ({"server_optimizer": "yogi", "server_lr": 0.03}, {"server": reddi(yogi=True)}),
    "BatchNorm": ({"model": Net(normalised=True)}, {"model": Net(normalised=True)}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_trained_model_is_the_plain_loops(name):
    settings, options = CASES[name]
    result = run_trial(BASE | settings)
    ours, plain = result.model(), plain_loop(**options).eval()
    for key, value in plain.state_dict().items():
        if value.is_floating_point():
            torch.testing.assert_close(ours.state_dict()[key], value, atol=1e-5, rtol=1e-4)
    loss = nn.functional.cross_entropy(ours(X[70:]), Y[70:])
    assert result.rounds[-1]["test_loss"] == pytest.approx(loss.item(), rel=1e-5)


def test_an_epoch_is_every_sample_once_with_a_short_last_batch():
    """At a rate too small to move the model, an update is the sum of its batches' mean gradients."""
    trial = new_trial(clients=1, byzantine=0, local_epochs=2, batch_size=1, lr=1e-12)
    whole = new_trial(clients=1, byzantine=0, local_epochs=1, batch_size=10_000, lr=1e-12)
    summed, mean = (play(each, 1)[0].received.rows[0] for each in (trial, whole))
    torch.testing.assert_close(summed / (2 * len(trial._shards[0])), mean, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [{"server_momentum": 0.9, "weight_decay": 0.1}, {"server_lr": 3}, {"server_optimizer": "yogi"}],
    ids=str,
)
def test_a_trial_step_is_the_true_step(settings):
    first, second, third = play(new_trial(defense="zeno", **settings), 3)
    for played, following in ((first, second), (second, third)):
        assert torch.equal(played.context.probe.after(played.aggregate.vector), following.context.probe.parameters)
