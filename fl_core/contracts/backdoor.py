"""The contracts of a backdoor's parts: the mark on a sample, and the way past the defence."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.poisoning import AttackingClient, RoundStart
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component
from fl_core.ground.state import State
from fl_core.material.data.embedded import Raw
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Problem


class Trigger(Component):
    """The mark that makes a backdoored model answer with the attacker's target."""

    kind: ClassVar[str] = "trigger"
    marks: ClassVar[bool] = True
    """Whether it changes the samples at all."""

    @abstractmethod
    def pattern(self, data: Probe) -> State:
        """Made once, from the attackers' samples. The default `stamp` reads a `mask` M and the `values` T."""

    def check_data(self, problem: Problem) -> None:
        """Raise `InputError` if samples of this kind cannot carry it."""

    def learn(self, pattern: State, start: RoundStart, victims: Samples, target: int) -> State:
        """The pattern for a round with attackers. `victims` are their own clean samples, labelled truly."""
        return pattern

    def stamp(self, x: Tensor, pattern: State) -> Tensor:
        """The samples with the whole trigger, as at test time: (1 − M)⊙x + M⊙T."""
        return torch.addcmul(pattern["mask"] * pattern["values"], 1 - pattern["mask"], x)

    def stamp_in_training(self, x: Tensor, pattern: State, client: AttackingClient) -> Tensor:
        return self.stamp(x, pattern)

    def before_encoder(self, samples: Raw) -> Raw:
        """For a data set with an encoder: its texts, or its pictures with values from 0 to 255, with the trigger."""
        raise InputError(
            f"trigger {self.name} cannot go on the raw samples of an encoder, and a mark on their vectors would be no "
            "backdoor: use word for texts, and patch or blended for pictures"
        )

    @property
    def learns(self) -> bool:
        return type(self).learn is not Trigger.learn


class Delivery(Component):
    """What an attacker does with its poisoned update, so that it gets through or lasts."""

    kind: ClassVar[str] = "delivery"

    def plan(self, start: RoundStart) -> State:
        """Tensors for the other two methods, made anew in each round with attackers."""
        return {}

    def constrain(self, update: Tensor, plan: State, lr: float) -> Tensor:
        """After each local step, what the `(d,)` update so far is replaced by."""
        return update

    def send(self, rows: Tensor, plan: State, view: View) -> Tensor:
        """What becomes of the `(f, d)` poisoned updates once the honest ones are known."""
        return rows
