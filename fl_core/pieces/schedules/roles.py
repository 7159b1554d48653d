"""Who is Byzantine in which round. At least one client is always honest."""

from collections.abc import Iterator
from itertools import count, repeat
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.contracts.schedule import Population, Schedule
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.registry import register


@register("static")
class Static(Schedule):
    """The same f clients in every round."""

    slots: Literal["last", "random"] = Field(
        default="random", description="drawn from the seed, or the last f, which a defence could simply drop"
    )

    def roles(self, population: Population) -> Iterator[np.ndarray]:
        return repeat(self.attackers(population))

    def attackers(self, population: Population) -> np.ndarray:
        return population.last() if self.slots == "last" else population.random(population.f)


@register("pretense", "pretence")
class Pretense(Static):
    """The f attackers behave at first, and then attack for good (Pan et al., 2020)."""

    honest_rounds: int | None = Field(default=None, ge=0, description="L; by default a third of the rounds")

    def check(self, rounds: int) -> None:
        if (self.honest_rounds or 0) >= rounds:
            raise Infeasible(f"{self.label} would never attack in rounds = {rounds}")

    def roles(self, population: Population) -> Iterator[np.ndarray]:
        yield from repeat(
            np.zeros(population.n, bool), population.rounds // 3 if self.honest_rounds is None else self.honest_rounds
        )
        yield from super().roles(population)


@register("window")
class Window(Static):
    """The f attackers attack from round `start` to round `stop`, and are honest before and after."""

    start: int = Field(default=1, ge=1, description="the first round of the attack")
    stop: int | None = Field(default=None, ge=1, description="its last round; by default it never stops")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.stop is not None and self.stop < self.start:
            raise InputError(f"stop = {self.stop} is not allowed: it must be >= start = {self.start}")
        return self

    def check(self, rounds: int) -> None:
        if self.start > rounds:
            raise Infeasible(f"{self.label} would never attack in rounds = {rounds}")

    def roles(self, population: Population) -> Iterator[np.ndarray]:
        attackers, nobody = self.attackers(population), np.zeros(population.n, bool)
        return (attackers if self.start <= round <= (self.stop or round) else nobody for round in count(1))


@register("randomized", "randomised")
class Randomized(Schedule):
    """Roles change every `period` rounds (Pan et al., 2020)."""

    period: int = Field(default=5, ge=1, description="p, the rounds between changes")
    change: Literal["redraw", "switch"] = Field(
        default="redraw",
        description="draw f attackers anew, or let each client switch role, which drifts to a half",
    )
    probability: float = Field(default=0.5, ge=0, le=1, description="q, the chance that a client switches")
    spare_one: bool = Field(default=True, description="one client is never an attacker, as the paper assumes")
    slots: Literal["last", "random"] = Field(
        default="random", description="with last, client 0 is the one spared, and switch starts from the last f"
    )

    @model_validator(mode="after")
    def _no_idle_options(self) -> Self:
        if self.change == "redraw" and "probability" in self.changed():
            raise InputError("probability would have no effect with change = redraw: set change = switch")
        if self.change == "switch" and not self.spare_one:
            raise InputError("spare_one = false is not allowed with change = switch: no client might be left honest")
        return self

    def counts(self, n: int, f: int) -> range:
        return super().counts(n, f) if self.change == "redraw" else range(1, n)

    def attackers(self, population: Population) -> np.ndarray:
        return population.last() if self.slots == "last" else next(self.roles(population))

    def roles(self, population: Population) -> Iterator[np.ndarray]:
        seats = slice(None) if self.slots == "last" else population.rng.permutation(population.n)
        mask = self._drawn(population) if self.change == "redraw" else population.last()
        while True:
            yield from repeat(mask[seats], self.period)
            if self.change == "redraw":
                mask = self._drawn(population)
            else:
                mask = mask ^ (population.rng.random(population.n) < self.probability)
                mask[0] = False

    def _drawn(self, population: Population) -> np.ndarray:
        if not self.spare_one:
            return population.random(population.f)
        return np.append(False, population.rng.permutation(population.n - 1) < population.f)


@register("dynamic")
class Dynamic(Schedule):
    """In each round a random number of random clients, while the server assumes f (Xie et al., Appendix G.2)."""

    fewest: int = Field(default=1, ge=0, description="attackers in a round")
    most: int = Field(default=3, ge=1, description="attackers in a round")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.fewest > self.most:
            raise InputError(f"fewest = {self.fewest} is not allowed: it must be <= most = {self.most}")
        return self

    def counts(self, n: int, f: int) -> range:
        if self.most >= n:
            raise Infeasible(f"schedule dynamic needs most < clients, but most = {self.most} and clients = {n}")
        return range(self.fewest, self.most + 1)

    def roles(self, population: Population) -> Iterator[np.ndarray]:
        while True:
            yield population.random(int(population.rng.integers(self.fewest, self.most + 1)))
