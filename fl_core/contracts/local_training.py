"""From batches to an update: what clients do, and what a server or an attacker does to imitate them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.optimizers import ClientOptimizer, LocalStep
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network

_SAMPLES_HELD = 256  # for each client, where all steps are taken at once


@dataclass(frozen=True)
class LocalTraining:
    network: Network
    parameters: Tensor
    lr: float
    optimizer: ClientOptimizer | None = None
    """None for plain gradient steps."""

    def write_updates(
        self,
        steps: int,
        batches: Callable[[int], Samples],
        rng_of: Callable[[int], np.random.Generator],
        rows: Tensor,
        constrain: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        """Write each client's update into its row; `batches(step)` holds their batches one after another.

        An update is the sum of the directions of its local steps, so a server step of `lr` along the mean update is
        FedAvg. `constrain` gets the sum so far after each step, and returns what is to take its place.
        """
        network, first, plain = self.network, batches(0), not constrain and not self._redirects
        if plain and steps > 1 and network.joins_steps and steps * len(first) <= _SAMPLES_HELD * len(rows):
            network.write_updates(self.parameters, self.lr, steps, lambda i: batches(i) if i else first, rng_of, rows)
            return
        network.write_gradients(self.parameters, first, rng_of, rows)
        if steps == 1 and plain:
            return
        states = [self._redirect(row, 1, self.parameters, {}) for row in rows]
        for row in rows if constrain else ():
            row.copy_(constrain(row))  # type: ignore[misc]
        gradient = torch.empty_like(rows[:1])
        for step in range(1, steps):
            for index, (row, batch) in enumerate(zip(rows, batches(step).split(len(rows)), strict=True)):
                local = self.network.layout.with_positive_variances(torch.add(self.parameters, row, alpha=-self.lr))
                self.network.write_gradients(local, batch, [rng_of(index)].__getitem__, gradient)
                states[index] = self._redirect(gradient[0], step + 1, local, states[index])
                row += gradient[0]
                if constrain:
                    row.copy_(constrain(row))

    @property
    def _redirects(self) -> bool:
        return self.network.layout.has_statistics or not (self.optimizer is None or self.optimizer.follows_gradient)

    def _redirect(self, gradient: Tensor, number: int, local: Tensor, state: State) -> State:
        """Turn a gradient into the step's direction, in place."""
        end = self.network.layout.trainable_size
        if self.network.layout.has_statistics:
            gradient[end:] /= self.lr
        if self.optimizer is None or self.optimizer.follows_gradient:
            return state
        step = LocalStep(number, self.lr, self.parameters[:end], local[:end], state)
        gradient[:end], state = self.optimizer.direction(gradient[:end].clone(), step)
        return state
