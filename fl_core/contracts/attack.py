"""The contract of an attack."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from torch import Tensor

from fl_core.contracts.defense import Choice, Context, Defense
from fl_core.contracts.measurement import Measurements
from fl_core.contracts.poisoning import AttackingClient, Preparation, RoundStart
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.registry import Component
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Problem
from fl_core.material.updates import Updates


@dataclass(frozen=True)
class View:
    """All that an adversary may know in a round. It never holds the server's random stream, memory or draw."""

    honest: Updates
    """The honest updates that it can see, which may be fewer than n − f."""
    n: int
    """How many updates the server gets in this round."""
    f: int
    """How many updates it sends in this round."""
    assumed_f: int
    """How many the server assumes."""
    rng: np.random.Generator
    """The only source of randomness that it may use."""
    round: int = 1
    """From 1."""
    state: State = field(default_factory=dict)
    """What the attack last returned as its memory."""
    previous: Tensor | None = None
    """Last round's aggregate, which anyone can read off the parameters."""
    senders: np.ndarray | None = None
    """The client behind each row of `honest`."""
    defense: Defense | None = None
    """With its options, for an attack that aims at it."""
    own_updates: Tensor | None = None
    """`(f, d)`: what its clients computed on their own data, for an attack with `uses_own_updates`."""
    own_data: Probe | None = None
    """The current model, with the samples of the clients that it holds. It is None only outside a trial."""
    public: Probe | None = None
    """The server's samples, for an attack with `knows_public_data`."""
    public_classes: tuple[int, ...] | None = None
    """The classes among the server's samples, for an attack with `knows_public_classes`."""
    byzantine: np.ndarray | None = None
    """Which of the round's n rows are its own; None for the last f."""
    participants: np.ndarray | None = None
    """The client behind each of the n rows, out of `clients`; None where all take part."""
    clients: int | None = None
    """The size of the population."""
    counts: np.ndarray | None = None
    """The samples that each of the n rows will claim, unless its `Forgery` claims others."""
    ranks: np.ndarray | None = None
    """For each of its f rows, that client's place among all that it holds; None for 0 to f − 1."""
    attackers: int | None = None
    """How many clients it holds, drawn or not; None for f."""

    @cached_property
    def imagined(self) -> Updates:
        """n − f honest rows to try a rule on: those seen, repeated in place of any that are not."""
        if self.honest.n == self.n - self.f:
            return self.honest
        return self.honest.subset(np.arange(self.n - self.f) % self.honest.n)

    def received(self, forged: Tensor) -> Updates:
        """The stack that the server would get, as far as the adversary can tell, with each row in its place."""
        stack = self.imagined.joined(forged, self.f)
        if self.byzantine is not None and not self.byzantine[self.n - self.f :].all():
            stack = stack.subset(np.argsort(np.argsort(self.byzantine, kind="stable")))
        return stack.sent_by(self.participants, self.counts)

    def as_server(self, state: State | None = None) -> Context:
        """A context in which to run a copy of the defence, on the best data that the adversary has."""
        return Context(
            f=self.assumed_f,
            rng=self.rng,
            round=self.round,
            state=state or {},
            previous=self.previous,
            senders=self.participants,
            clients=self.clients,
            public=self.public or self.own_data,
        )


@dataclass(frozen=True)
class Forgery:
    """What an attack sends in a round."""

    rows: Tensor
    """`(f, d)`, or `(d,)` where every Byzantine client sends the same."""
    state: State = field(default_factory=dict)
    """The attack's memory, which comes back as `View.state`."""
    metrics: Measurements = field(default_factory=dict)
    """Figures for the `metrics` table, by name."""
    choice: Choice | None = None
    """For an attack that draws from a list."""
    counts: np.ndarray | float | None = None
    """The samples that its clients claim. The server cuts a claim down to `max_samples`."""


class Attack(Component):
    """What the Byzantine clients send. No method may change its arguments."""

    kind: ClassVar[str] = "attack"
    harmless: ClassVar[bool] = False
    """Every client stays honest. Only `none` sets this."""

    @abstractmethod
    def craft(self, view: View) -> Tensor | Forgery:
        """An `(f, d)` stack, or one `(d,)` vector for all. It is called only in rounds where f is at least 1."""

    def check(self, n: int, f: int) -> None:
        """Raise `Infeasible` if this cannot be crafted for f of n clients."""

    def check_target(self, defense: Defense, n: int, assumed_f: int) -> None:
        """Raise `Infeasible` if this cannot be aimed at the given server."""

    def check_attackers(self, attackers: int) -> None:
        """Raise `Infeasible` if an adversary that holds at most so many clients cannot mount this."""

    def check_data(self, problem: Problem) -> None:
        """Raise `InputError` if this does not fit the data. It is asked of every attack inside another, too."""

    def check_classes(self, own: frozenset[int], public: frozenset[int], classes: int) -> None:
        """Raise `Infeasible` if it cannot work from the classes that its first clients and the public set hold."""

    def relabel(self, labels: Tensor, classes: int) -> Tensor:
        """The labels on which a Byzantine client computes its own update."""
        return labels

    def prepare(self, start: RoundStart) -> Preparation:
        """Called as every round begins, also one in which it has no client."""
        return Preparation(start.state)

    def poison(self, batch: Samples, client: AttackingClient) -> Samples:
        """The batch on which a Byzantine client takes a local step."""
        return Samples(batch.x, self.relabel(batch.y, client.classes))

    def constrain(self, update: Tensor, client: AttackingClient) -> Tensor:
        """After each local step, what a Byzantine client's update so far is replaced by. Its next step starts there."""
        return update

    def local_steps(self, honest: int, client: AttackingClient) -> int:
        """How many steps a Byzantine client takes, where it would take `honest` ones otherwise."""
        return honest

    def triggered_samples(self, samples: Samples, state: State) -> Mapping[str, Samples]:
        """For each backdoor, by name: the held-out samples that it aims at, marked, with the labels it wants."""
        return {}

    def metrics(self) -> tuple[str, ...]:
        """The names of the metrics that show this attack's harm, which its trials record."""
        has_backdoor = type(self).triggered_samples is not Attack.triggered_samples
        return ("attack_success_rate", "backdoor_lifespan") if has_backdoor else ()

    @property
    def prepares(self) -> bool:
        return type(self).prepare is not Attack.prepare

    @property
    def alters_training(self) -> bool:
        hooks = ("relabel", "poison", "constrain", "local_steps")
        return any(getattr(type(self), hook) is not getattr(Attack, hook) for hook in hooks)

    @property
    def checks_classes(self) -> bool:
        return type(self).check_classes is not Attack.check_classes

    @property
    def relabels(self) -> bool:
        return type(self).relabel is not Attack.relabel

    @property
    def uses_own_updates(self) -> bool:
        """Override it to get `View.own_updates`. An attack that alters its clients' training gets them anyway."""
        return self.alters_training

    @property
    def knows_public_data(self) -> bool:
        """Override it to get `View.public`."""
        return False

    @property
    def knows_public_classes(self) -> bool:
        """Override it to get `View.public_classes`."""
        return False

    def apply(self, view: View) -> Forgery:
        crafted = self.craft(view)
        # Bare rows keep what `prepare` remembered.
        forgery = crafted if isinstance(crafted, Forgery) else Forgery(crafted, view.state if self.prepares else {})
        shapes = ((view.honest.d,), (view.f, view.honest.d))
        if not isinstance(forgery.rows, Tensor) or forgery.rows.shape not in shapes:
            found = tuple(forgery.rows.shape) if isinstance(forgery.rows, Tensor) else type(forgery.rows).__name__
            raise TypeError(f"attack {self.name} must return a tensor of shape {shapes[0]} or {shapes[1]}, not {found}")
        return forgery

    def servable(self, n: int, f: int) -> int:
        """For how many of f attackers in a cohort of n it is crafted, which leaves at least one other row."""
        for lower in range(min(f, n - 1), 1, -1):
            with suppress(Infeasible):
                self.check(n, lower)
                return lower
        return 1

    def require_fit(self, problem: Problem) -> None:
        for attack in self.parts():
            if isinstance(attack, Attack):
                attack.check_data(problem)

    def needs_trial(self) -> InputError:
        return InputError(f"attack {self.name} needs a model, data or a defence, so it only runs inside a trial")


class CraftedAttack(Attack):
    """An attack made from the honest updates alone, so that a game can simulate it."""
