"""From batches to an update: what clients do, and what a server or an attacker does to imitate them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.optimizers import ClientOptimizer, LocalStep, direction_of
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
        network, first = self.network, batches(0)
        plain = not constrain and (self.optimizer is None or self.optimizer.follows_gradient)
        if plain and steps > 1 and network.joins_steps and steps * len(first) <= _SAMPLES_HELD * len(rows):
            network.write_updates(self.parameters, self.lr, steps, lambda i: batches(i) if i else first, rng_of, rows)
            return
        shifts = network.write_gradients(self.parameters, first, rng_of, rows)
        if steps == 1 and plain and not shifts and not network.layout.has_statistics:
            return
        states = []
        for index, row in enumerate(rows):
            states.append(self._redirect(row, shifts.get(index), 1, self.parameters, {}, rng_of(index)))
            if constrain:
                row.copy_(constrain(row))
        gradient = torch.empty_like(rows[:1])
        reused = torch.empty_like(self.parameters) if plain else None  # an optimiser may keep what it is handed
        for step in range(1, steps):
            for index, (row, batch) in enumerate(zip(rows, batches(step).split(len(rows)), strict=True)):
                local = network.layout.with_positive_variances(
                    torch.add(self.parameters, row, alpha=-self.lr, out=reused)
                )
                shift = network.write_gradients(local, batch, [rng_of(index)].__getitem__, gradient).get(0)
                states[index] = self._redirect(gradient[0], shift, step + 1, local, states[index], rng_of(index))
                row += gradient[0]
                if constrain:
                    row.copy_(constrain(row))

    def _redirect(
        self, gradient: Tensor, shift: Tensor | None, number: int, local: Tensor, state: State, rng: np.random.Generator
    ) -> State:
        """Turn a gradient into the step's direction, in place. What the pass itself changed is part of that."""
        end, optimizer = self.network.layout.trainable_size, self.optimizer
        gradient[end:] /= self.lr
        if optimizer and not optimizer.follows_gradient:
            step = LocalStep(number, self.lr, self.parameters[:end], local[:end], state, rng)
            gradient[:end], state = direction_of(optimizer, gradient[:end], step)
        if shift is not None:
            gradient[:end] += shift / self.lr
        return state
