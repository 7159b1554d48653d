"""The contract of a partition."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fl_core.registry import Component


@dataclass(frozen=True)
class Population:
    """The rows to share out, and among how many."""

    labels: np.ndarray
    owners: np.ndarray | None
    classes: int
    clients: int
    mu: float


class Partition(Component):
    kind: ClassVar[str] = "partition"

    @abstractmethod
    def split(self, population: Population, rng: np.random.Generator) -> list[np.ndarray]:
        """For each client, indices into `population.labels`. An empty client is reported by the caller."""
