"""The current model together with data that one party holds: what a server or an attacker can try things on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.local_training import LocalTraining
from fl_core.contracts.optimizers import ClientOptimizer, ServerStep
from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network


@dataclass(frozen=True)
class Probe:
    """The current model, with samples on which to try it."""

    network: Network
    """For losses and gradients at any parameters."""
    parameters: Tensor
    """`(d,)`: those that the clients were sent."""
    lr: float
    """This round's learning rate."""
    samples: Samples
    """The public set for a defence, and its own clients' data for an attack."""
    donors: Sequence[np.ndarray]
    """For each client that gave any, its samples' positions in `samples`."""
    batch_size: int
    """Of a client."""
    local_steps: int = 1
    """Of a client in a round; under `local_epochs`, of the average client."""
    client_optimizer: ClientOptimizer | None = None
    """Simulated clients use it too."""
    server: ServerStep | None = None
    """The server's optimiser, which `after` asks."""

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
        self._training.write_updates(self.local_steps, batches, lambda _: rng, rows)
        return rows

    def update_on(self, samples: Samples, rng: np.random.Generator) -> Tensor:
        """What a client would send whose every batch is `samples`."""
        rows = torch.empty_like(self.parameters)[None]
        self._training.write_updates(self.local_steps, lambda _: samples, lambda _: rng, rows)
        return rows[0]

    def after(self, update: Tensor) -> Tensor:
        """The parameters that the server would reach with `update` as its aggregate: its optimiser's true step."""
        if self.server is None:
            return torch.add(self.parameters, update, alpha=-self.lr)
        server = self.server
        if server.rates.lr != self.lr:
            server = replace(server, rates=replace(server.rates, lr=self.lr))
        return server.take(self.parameters, update)[0]

    def loss_after(self, update: Tensor, samples: Samples) -> float:
        """The loss on `samples` at `after(update)`."""
        return self.network.loss(self.after(update), samples)

    @property
    def _training(self) -> LocalTraining:
        return LocalTraining(self.network, self.parameters, self.lr, self.client_optimizer)
