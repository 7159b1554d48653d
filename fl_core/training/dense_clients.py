"""Clients whose whole work is NumPy's. A process that holds only these needs no torch, which is most of its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fl_core.material.data.batches import BatchOrder
from fl_core.material.models.dense import Dense


@dataclass(frozen=True)
class DenseTraining:
    """All that such clients need to know of a trial."""

    model: Dense
    seed: int
    batch_size: int


class DenseClients:
    """They send the bits that `LocalClients` would, and hold no state."""

    def __init__(self, training: DenseTraining, x: np.ndarray, y: np.ndarray, shards: dict[int, np.ndarray]) -> None:
        self._training, self._x, self._y = training, x, y
        self._orders = {
            client: BatchOrder(shard, training.batch_size, training.seed, client) for client, shard in shards.items()
        }

    def write_updates(self, parameters: np.ndarray, round: int, clients: Sequence[int], rows: np.ndarray) -> None:
        indices = np.array([self._orders[client].indices(round - 1) for client in clients])
        self._training.model.write_gradients(parameters, self._x.take(indices, axis=0), self._y[indices], rows)
