"""The honest clients of `local_only`, each of which is its own server."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.local_training import LocalTraining
from fl_core.contracts.probe import Probe
from fl_core.ground.state import State, nest, part
from fl_core.ground.streams import stream
from fl_core.material.data.augmentation import augmented
from fl_core.material.data.samples import Samples
from fl_core.pieces.defenses.local_only import LocalOnly
from fl_core.settings import Settings
from fl_core.training.cohorts import first_attackers


class LoneClient:
    def __init__(self, settings: Settings, number: int, train: Samples, shard: np.ndarray, start: Tensor) -> None:
        self._settings, self._train, self._shard, self.number = settings, train, shard, number
        self.parameters = start
        self._optimizer_state: State = {}
        epoch = -(-len(shard) // settings.batch_size)
        self._steps = settings.local_epochs * epoch if settings.local_epochs else settings.local_steps
        chances = np.ones(len(shard))
        if getattr(settings.defense, "balanced", False) and settings.task.has_classes:
            labels = train.y.numpy()[shard]
            chances /= np.bincount(labels)[labels]
        self._ends = np.cumsum(chances / chances.sum())[:-1]

    def train(self, round: int, probe: Probe) -> None:
        """`probe` is the server's for this round, whose optimiser the client borrows."""
        settings, network, rng = self._settings, probe.network, stream(self._settings.seed, "alone", self.number, round)

        def batch(step: int) -> Samples:
            samples = self._train.take(self._shard[self._ends.searchsorted(rng.random(settings.batch_size))])
            return (Samples(augmented(samples.x, rng), samples.y) if settings.augment else samples).to(network.device)

        update = torch.empty_like(self.parameters)
        training = LocalTraining(network, self.parameters, probe.lr, settings.client_optimizer)
        training.write_updates(self._steps, batch, lambda _: rng, update[None])
        assert probe.server
        optimizer = replace(probe.server, state=self._optimizer_state)
        self.parameters, self._optimizer_state = optimizer.take(self.parameters, update)

    def export_state(self) -> State:
        return nest(str(self.number), {"parameters": self.parameters} | nest("optimizer", self._optimizer_state))

    def restore_state(self, state: State) -> None:
        own = part(str(self.number), state)
        self.parameters, self._optimizer_state = own["parameters"], part("optimizer", own)


def lone_clients(settings: Settings, train: Samples, shards: list[np.ndarray], start: Tensor) -> list[LoneClient]:
    """Empty under any other defence. They are the same whatever the attack, `none` included."""
    if not isinstance(defense := settings.defense, LocalOnly):
        return []
    honest = stream(settings.seed, "lone clients").permutation(np.flatnonzero(~first_attackers(settings)))
    chosen = sorted(honest[: defense.most_clients].tolist())
    return [LoneClient(settings, client, train, shards[client], start) for client in chosen]
