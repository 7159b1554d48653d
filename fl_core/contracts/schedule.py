"""The contracts of what changes over the rounds: who attacks, and the learning rate."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fl_core.ground.registry import Component


@dataclass(frozen=True)
class Population:
    """All n clients of a trial, of which f are Byzantine. A round's cohort is drawn from them."""

    n: int
    """All clients."""
    f: int
    """The setting `byzantine`."""
    rounds: int
    """Of the whole trial."""
    rng: np.random.Generator
    """The only source of randomness that it may use."""

    def last(self) -> np.ndarray:
        """A mask of the last f clients."""
        return np.arange(self.n) >= self.n - self.f

    def random(self, count: int) -> np.ndarray:
        """A mask of `count` clients, drawn anew."""
        return self.rng.permutation(self.n) < count


class Schedule(Component):
    """Who is Byzantine in which round."""

    kind: ClassVar[str] = "schedule"

    @abstractmethod
    def roles(self, population: Population) -> Iterator[np.ndarray]:
        """For rounds 1, 2, ... without end: a mask of the Byzantine clients."""

    def attackers(self, population: Population) -> np.ndarray:
        """A mask of the f clients that are the adversary's before training begins."""
        return population.last()

    def check(self, rounds: int) -> None:
        """Raise `Infeasible` if it would never attack in a trial of this length."""

    def counts(self, n: int, f: int) -> range:
        """How many Byzantine clients a round with any can have."""
        return range(f, f + 1)


class LrSchedule(Component):
    """How the learning rate changes."""

    kind: ClassVar[str] = "lr_schedule"

    @abstractmethod
    def factor(self, done: int, rounds: int) -> float:
        """The multiple of `lr` for the round that follows `done` others."""
