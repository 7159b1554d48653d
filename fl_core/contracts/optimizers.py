"""The contracts of the two optimisers: a client's, for its local steps, and the server's."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component, is_built_in
from fl_core.ground.seeding import seeded_globally
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.updates import Layout


@dataclass(frozen=True)
class LocalStep:
    """Where a client stands as it takes a step. Vectors hold the trainable parameters only."""

    number: int
    """From 1, in each round."""
    lr: float
    """This round's learning rate."""
    start: Tensor
    """The parameters that the server sent."""
    parameters: Tensor
    """Those at which the gradient was taken."""
    state: State
    """What the round's previous step returned; empty in the first."""
    rng: np.random.Generator = field(default_factory=lambda: stream(0, "client"))
    """For any draws. It follows the seed, the client, the round and the step."""


class ClientOptimizer(Component):
    """What a client makes of each gradient. Its update is the sum of the directions, which is −Δ/lr."""

    kind: ClassVar[str] = "client_optimizer"

    @abstractmethod
    def direction(self, gradient: Tensor, step: LocalStep) -> tuple[Tensor, State]:
        """The client moves by −lr times this. The state lasts for the round, and no argument may be changed."""

    @property
    def follows_gradient(self) -> bool:
        """Whether the direction is always the gradient itself, so that it need not be asked for."""
        return False


def direction_of(optimizer: ClientOptimizer, gradient: Tensor, step: LocalStep) -> tuple[Tensor, State]:
    """A plug-in gets a child of the client's stream, so that its draws leave dropout and augmentation alone."""
    if is_built_in(type(optimizer)):
        return optimizer.direction(gradient.clone(), step)
    (child,) = step.rng.spawn(1)
    with seeded_globally(child, gradient.device):
        return optimizer.direction(gradient.clone(), replace(step, rng=child))


@dataclass(frozen=True)
class Rates:
    """The settings that shape the server's step in one round."""

    lr: float
    """The clients' rate: an update u stands for a change of −lr·u."""
    server_lr: float = 1.0
    """The setting of that name."""
    momentum: float = 0.0
    """The setting `server_momentum`."""
    weight_decay: float = 0.0
    """The setting of that name."""
    seed: int = 0
    """The trial's."""
    round: int = 1
    """From 1."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """For any draws. It follows the seed and the round, so a step that a defence tries is the true one."""
        return stream(self.seed, "server optimizer", self.round)


class ServerOptimizer(Component):
    """How the aggregate moves the model."""

    kind: ClassVar[str] = "server_optimizer"
    default_lr: ClassVar[float] = 1.0
    """`server_lr`, where that is not given."""
    takes_momentum: ClassVar[bool] = False
    """Whether it heeds `server_momentum`."""

    @abstractmethod
    def step(self, parameters: Tensor, update: Tensor, state: State, rates: Rates) -> tuple[Tensor, State]:
        """The new trainable parameters and state. Defences try steps through this, so it changes no argument."""


@dataclass(frozen=True)
class ServerStep:
    """The server's optimiser as it stands in one round."""

    optimizer: ServerOptimizer
    rates: Rates
    layout: Layout
    state: State = field(default_factory=dict)

    def take(self, parameters: Tensor, update: Tensor) -> tuple[Tensor, State]:
        if not self.layout.has_statistics:
            return self._step(parameters, update)
        # Running statistics are measured, not learned: they follow the aggregate, with no momentum or decay.
        end = self.layout.trainable_size
        trained, state = self._step(parameters[:end], update[:end])
        statistics = torch.add(parameters[end:], update[end:], alpha=-self.rates.lr)
        return self.layout.with_positive_variances(torch.cat([trained, statistics])), state

    def _step(self, parameters: Tensor, update: Tensor) -> tuple[Tensor, State]:
        if is_built_in(type(self.optimizer)):
            return self.optimizer.step(parameters, update, self.state, self.rates)

        def step() -> tuple[Tensor, State]:
            rates = replace(self.rates)  # with its stream at the start
            with seeded_globally(rates.rng, parameters.device):
                return self.optimizer.step(parameters, update, self.state, rates)

        if self.rates.round == 1:
            require_repeatable(self.optimizer, step, "rates.rng")
        return step()


def require_repeatable(optimizer: Component, step: Callable[[], tuple[Tensor, State]], rng: str) -> None:
    if not torch.allclose(step()[0], step()[0], rtol=0, atol=0, equal_nan=True):
        raise InputError(
            f"{optimizer.kind} {optimizer.name} gave two results for the same step, so no run would repeat: "
            f"draw from {rng}, and keep what it remembers in the state that it returns"
        )
