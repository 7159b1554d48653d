"""Who is Byzantine in which round. At least one client is always honest."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.errors import Infeasible, InputError
from fl_core.registry import Component, register


@dataclass(frozen=True)
class Cast:
    n: int
    f: int
    rounds: int
    rng: np.random.Generator

    def last(self) -> np.ndarray:
        return np.arange(self.n) >= self.n - self.f

    def random(self, count: int) -> np.ndarray:
        return self.rng.permutation(self.n) < count


class Schedule(Component):
    kind: ClassVar[str] = "schedule"

    @abstractmethod
    def roles(self, cast: Cast) -> Iterator[np.ndarray]:
        """For rounds 1, 2, ... without end: a mask of the Byzantine clients."""

    def counts(self, n: int, f: int) -> range:
        """How many Byzantine clients a round with any can have."""
        return range(f, f + 1)


@register("static")
class Static(Schedule):
    """The same f clients in every round."""

    slots: Literal["last", "random"] = Field(default="last", description="which clients they are")

    def roles(self, cast: Cast) -> Iterator[np.ndarray]:
        return repeat(cast.last() if self.slots == "last" else cast.random(cast.f))


@register("pretense", "pretence")
class Pretense(Static):
    """The f attackers behave at first, and then attack for good (Pan et al., 2020)."""

    honest_rounds: int | None = Field(default=None, ge=0, description="L; by default a third of the rounds")

    def roles(self, cast: Cast) -> Iterator[np.ndarray]:
        yield from repeat(
            np.zeros(cast.n, bool), cast.rounds // 3 if self.honest_rounds is None else self.honest_rounds
        )
        yield from super().roles(cast)


@register("randomized", "randomised")
class Randomized(Schedule):
    """Roles change every `period` rounds (Pan et al., 2020)."""

    period: int = Field(default=5, ge=1, description="p, the rounds between changes")
    change: Literal["redraw", "switch"] = Field(
        default="redraw",
        description="draw f attackers anew, or let each client switch role, which drifts to a half",
    )
    probability: float = Field(default=0.5, ge=0, le=1, description="q, the chance that a client switches")
    spare_one: bool = Field(default=True, description="client 0 is never an attacker, as the paper assumes")

    @model_validator(mode="after")
    def _no_idle_options(self) -> Self:
        if self.change == "redraw" and "probability" in self.changed():
            raise InputError("probability would have no effect with change = redraw: set change = switch")
        if self.change == "switch" and not self.spare_one:
            raise InputError("spare_one = false is not allowed with change = switch: no client might be left honest")
        return self

    def counts(self, n: int, f: int) -> range:
        return super().counts(n, f) if self.change == "redraw" else range(1, n)

    def roles(self, cast: Cast) -> Iterator[np.ndarray]:
        def redraw() -> np.ndarray:
            return (
                np.append(False, cast.rng.permutation(cast.n - 1) < cast.f) if self.spare_one else cast.random(cast.f)
            )

        mask = redraw() if self.change == "redraw" else cast.last()
        while True:
            yield from repeat(mask, self.period)
            if self.change == "redraw":
                mask = redraw()
            else:
                mask = mask ^ (cast.rng.random(cast.n) < self.probability)
                mask[0] = False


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

    def roles(self, cast: Cast) -> Iterator[np.ndarray]:
        while True:
            yield cast.random(int(cast.rng.integers(self.fewest, self.most + 1)))
