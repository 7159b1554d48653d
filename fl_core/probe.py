"""The current model together with data that one party holds: what a server or an attacker can try things on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fl_core.data.samples import Samples
from fl_core.models.network import Network


@dataclass(frozen=True)
class Probe:
    network: Network
    parameters: Tensor
    lr: float
    samples: Samples
    donors: Sequence[np.ndarray]
    batch_size: int
    local_steps: int = 1

    def at_most(self, size: int, rng: np.random.Generator) -> Samples:
        """All the samples, or `size` different ones where there are more."""
        if len(self.samples) <= size:
            return self.samples
        return self.samples.take(rng.choice(len(self.samples), size, replace=False))

    def simulated_updates(self, count: int, rng: np.random.Generator, *, per_donor: bool = False) -> Tensor:
        """What `count` honest clients would send, each on a batch of its own.

        Batches are drawn with replacement; without, a set no larger than a batch would make them all equal.
        """

        def batch(row: int, step: int) -> Samples:
            if per_donor:
                return self.samples.take(rng.choice(self.donors[row % len(self.donors)], self.batch_size))
            return self.samples.take(rng.integers(len(self.samples), size=self.batch_size))

        rows = self.parameters.new_empty((count, len(self.parameters)))
        write_updates(
            self.network, self.parameters, self.lr, self.local_steps, batch, [rng] * count, rows.unbind()
        )
        return rows

    def after(self, update: Tensor) -> Tensor:
        """The parameters after a plain step along `update`."""
        return torch.add(self.parameters, update, alpha=-self.lr)

    def loss_after(self, update: Tensor, samples: Samples) -> float:
        return self.network.loss(self.after(update), samples)


def write_updates(
    network: Network,
    parameters: Tensor,
    lr: float,
    local_steps: int,
    batch: Callable[[int, int], Samples],
    rngs: Sequence[np.random.Generator],
    rows: Sequence[Tensor],
) -> None:
    """Write each client's update into its row; `batch(row, step)` gives its data.

    An update is the sum of the gradients of its local SGD steps, so a server step of `lr` along the mean
    update is FedAvg.
    """
    network.write_gradients(parameters, [batch(index, 0) for index in range(len(rows))], rngs, rows)
    for step in range(1, local_steps):
        gradient = torch.empty_like(parameters)
        for index, row in enumerate(rows):
            local = torch.add(parameters, row, alpha=-lr)
            network.write_gradients(local, [batch(index, step)], [rngs[index]], [gradient])
            row += gradient
