"""Yurochkin et al., "Bayesian Nonparametric Federated Learning of Neural Networks", ICML 2019."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fl_core.ground.registry import register
from fl_core.material.data.partitions.base import Partition, TrainingRows


@register("dirichlet")
class Dirichlet(Partition):
    """Each class is shared among the clients in proportions drawn from Dir(α) (Yurochkin et al., 2019).

    At a small α some clients would get almost nothing; each of those takes samples from the largest client until
    it has `min_samples`.
    """

    needs_classes: ClassVar[bool] = True

    alpha: float = Field(gt=0, description="α: small is skewed, large is iid")
    min_samples: int = Field(default=10, ge=1, description="the least that a client holds, if there are enough")

    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        n = training.clients
        owners = np.empty(len(training.labels), dtype=int)
        for label in range(training.classes):
            rows = rng.permutation(np.flatnonzero(training.labels == label))
            # Gamma(α) = Gamma(α + 1)·U^(1/α). In logarithms that does not underflow to 0/0 at a tiny α.
            logs = np.log(rng.gamma(self.alpha + 1, size=n)) - rng.exponential(size=n) / self.alpha
            ends = np.cumsum(np.exp(logs - logs.max()))
            owners[rows] = np.searchsorted(ends / ends[-1], (np.arange(len(rows)) + 0.5) / max(len(rows), 1))
        sizes = np.bincount(owners, minlength=n)
        least = min(self.min_samples, len(owners) // n)
        while sizes.min() < least:
            poorest, richest = sizes.argmin(), sizes.argmax()
            count = min(least - sizes[poorest], sizes[richest] - least)
            owners[rng.choice(np.flatnonzero(owners == richest), count, replace=False)] = poorest
            sizes = np.bincount(owners, minlength=n)
        return [np.flatnonzero(owners == client) for client in range(n)]
