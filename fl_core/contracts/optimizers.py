"""The contracts of the two optimisers: a client's, for its local steps, and the server's."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from fl_core.ground.registry import Component
from fl_core.ground.state import State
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
            return self.optimizer.step(parameters, update, self.state, self.rates)
        # Running statistics are measured, not learned: they follow the aggregate, with no momentum or decay.
        end = self.layout.trainable_size
        trained, state = self.optimizer.step(parameters[:end], update[:end], self.state, self.rates)
        statistics = torch.add(parameters[end:], update[end:], alpha=-self.rates.lr)
        return self.layout.with_positive_variances(torch.cat([trained, statistics])), state
