"""Clients whose whole work is NumPy's. A process that holds only these needs no torch, which is most of its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fl_core.material.data.batches import ClientBatches, LocalWork
from fl_core.material.models.dense import Dense


@dataclass(frozen=True)
class DenseTraining:
    """All that such clients need to know of a trial."""

    model: Dense
    seed: int
    work: LocalWork


class DenseClients:
    """They send the bits that `LocalClients` would, and hold no state."""

    def __init__(self, training: DenseTraining, x: np.ndarray, y: np.ndarray, shards: dict[int, np.ndarray]) -> None:
        self._training, self._x, self._y = training, x, y
        self._batches = ClientBatches(shards, training.work, training.seed)

    def write_updates(
        self, parameters: np.ndarray, round: int, lr: float, clients: Sequence[int], rows: np.ndarray
    ) -> None:
        for own, planned in self._batches.alike(clients, round):
            self._training.model.write_updates(parameters, lr, self._x, self._y, planned, rows[own])
