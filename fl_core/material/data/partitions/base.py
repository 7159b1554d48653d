"""The contract of a partition."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fl_core.ground.registry import Component


@dataclass(frozen=True)
class TrainingRows:
    """The rows to share out, and among how many."""

    labels: np.ndarray
    """One for each row."""
    owners: np.ndarray | None
    """The client that each row came from, where the data set says."""
    classes: int
    """How many the data set has."""
    clients: int
    """How many shards are wanted."""
    mu: float
    """The setting of that name."""


class Partition(Component):
    """How the training rows are shared among the clients."""

    kind: ClassVar[str] = "partition"

    @abstractmethod
    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        """For each client, indices into `training.labels`. An empty client is reported by the caller."""
