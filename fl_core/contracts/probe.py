"""The current model together with data that one party holds: what a server or an attacker can try things on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network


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
        donors = np.resize(rng.permutation(len(self.donors)), count).tolist() if per_donor else []

        def batches(step: int) -> Samples:
            if not per_donor:
                return self.samples.take(rng.integers(len(self.samples), size=count * self.batch_size))
            return self.samples.take(np.concatenate([rng.choice(self.donors[i], self.batch_size) for i in donors]))

        rows = self.parameters.new_empty((count, len(self.parameters)))
        write_updates(self.network, self.parameters, self.lr, self.local_steps, batches, lambda _: rng, rows)
        return rows

    def update_on(self, samples: Samples, rng: np.random.Generator) -> Tensor:
        """What a client would send whose every batch is `samples`."""
        rows = torch.empty_like(self.parameters)[None]
        write_updates(self.network, self.parameters, self.lr, self.local_steps, lambda _: samples, lambda _: rng, rows)
        return rows[0]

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
    batches: Callable[[int], Samples],
    rng_of: Callable[[int], np.random.Generator],
    rows: Tensor,
) -> None:
    """Write each client's update into its row; `batches(step)` holds their batches one after another.

    An update is the sum of the gradients of its local SGD steps, so a server step of `lr` along the mean
    update is FedAvg.
    """
    network.write_gradients(parameters, batches(0), rng_of, rows)
    for step in range(1, local_steps):
        gradient = torch.empty_like(rows[:1])
        for index, batch in enumerate(batches(step).split(len(rows))):
            local, rng = torch.add(parameters, rows[index], alpha=-lr), rng_of(index)
            network.write_gradients(local, batch, [rng].__getitem__, gradient)
            rows[index] += gradient[0]
