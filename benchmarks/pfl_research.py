"""Federated averaging over many devices, beside pfl-research: 1,000 users, 50 a round, 5 local steps of 10 samples."""

import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from benchmarks.measure import Bench, Table, ms, times
from fl_core import Dataset, InputError, Model, register
from fl_core.material.models.mlp import Mlp

_USERS, _COHORT, _STEPS, _BATCH, _LR = 1000, 50, 5, 10, 0.01
_WORK = {"clients": _USERS, "clients_per_round": _COHORT, "local_steps": _STEPS, "batch_size": _BATCH, "lr": _LR}
_NO_ATTACK = {"byzantine": 0, "attack": "none"}


@register("cifar_benchmark_cnn")
class CifarBenchmarkCnn(Model):
    """The layers of the small network in pfl-research's CIFAR-10 benchmark, written as a user's plug-in would be."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        features = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]
        head = [nn.Linear(64 * 14 * 14, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, classes)]
        return nn.Sequential(*features, nn.Flatten(), *head)


def against_pfl(bench: Bench) -> Table:
    if not find_spec("pfl"):
        raise InputError('this suite needs pfl-research: pip install ".[pfl]"')
    table = [["Model", "Ours, ms", "pfl-research, ms", "Speed-up"]]
    for name, model, data, rounds, repeats in (
        ("`mlp`", Mlp(), bench.mnist, 10, bench.repeats),
        ("the small CNN", CifarBenchmarkCnn(), _like_cifar10(), 1, min(bench.repeats, 3)),
    ):
        ours = bench.round_timer(rounds, data, model=model, **_WORK, **_NO_ATTACK)
        found = replace(bench, repeats=repeats).medians({0: ours, 1: _pfl_round_timer(bench, model, data, rounds)})
        table.append([name, ms(found[0]), ms(found[1]), times(found[1] / found[0])])
    return table


def _like_cifar10() -> Dataset:
    """Noise of its size and shape, which takes the same arithmetic and no download."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((50_000, 3, 32, 32), np.float32), np.arange(50_000) % 10
    return Dataset(x, y, x[:100], y[:100])


def _pfl_round_timer(bench: Bench, model: Model, data: Dataset, rounds: int) -> Callable[[], float]:
    """Through `FederatedAveraging.run`. It evaluates its users in its first round, so that one is not timed."""
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.data.sampling import get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics, Weighted
    from pfl.model.pytorch import PyTorchModel

    class Clock(TrainingProcessCallback):
        def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Metrics]:
            ends.append(time.perf_counter())
            return False, Metrics()

    module: Any = model.build(data.shape, data.classes)
    module.loss = lambda x, y: cross_entropy(module(x), y)
    module.metrics = lambda x, y: {"samples": Weighted(len(y), 1)}
    wrapped = PyTorchModel(module, torch.optim.SGD, torch.optim.SGD(module.parameters(), 1.0))
    x, y = (
        torch.tensor(each[: _USERS * _STEPS * _BATCH], device=bench.device) for each in (data.x_train, data.y_train)
    )
    users = dict(enumerate(zip(x.chunk(_USERS), y.chunk(_USERS), strict=True)))
    federated = FederatedDataset.from_slices(users, get_user_sampler("random", list(users)))
    ends: list[float] = []

    def timer() -> float:
        ends.clear()
        FederatedAveraging().run(
            NNAlgorithmParams(rounds + 1, evaluation_frequency=10**9, train_cohort_size=_COHORT, val_cohort_size=0),
            SimulatedBackend(federated, federated),
            wrapped,
            NNTrainHyperParams(local_num_epochs=1, local_learning_rate=_LR, local_batch_size=_BATCH),
            NNEvalHyperParams(local_batch_size=None),
            [Clock()],
            send_metrics_to_platform=False,
        )
        return (ends[-1] - ends[0]) / rounds

    return timer
