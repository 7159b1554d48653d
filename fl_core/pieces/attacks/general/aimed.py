"""What the general attacks share: a class to erase, or a backdoor to plant."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from pydantic import Field

from fl_core.contracts.attack import Attack, View
from fl_core.contracts.poisoning import Preparation, RoundStart
from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Problem
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, TargetOption, TriggerOption
from fl_core.pieces.attacks.general.ingredients import Ingredients


class Aimed(Attack):
    needs_classes: ClassVar[bool] = True

    victim: int = Field(default=0, ge=0, description="the class that it harms")
    rival: int | None = Field(
        default=None, ge=0, description="the class that gains; default the one that the model confuses the victim with"
    )
    target: TargetOption = 0
    trigger: TriggerOption = "auto"

    @property
    @abstractmethod
    def plants(self) -> bool:
        """Whether it has a backdoor."""

    @property
    def prepares(self) -> bool:
        return self.plants

    def parts(self) -> Iterator[Component]:
        yield from super().parts()
        if self.plants:
            yield from self._backdoor.parts()

    def check_data(self, problem: Problem) -> None:
        classes = problem.output_shape[-1]
        for key, value in (("victim", self.victim), ("rival", self.rival or 0)):
            if value >= classes:
                raise InputError(f"{self.name}: {key} = {value} is not allowed: the classes are 0 to {classes - 1}")

    def prepare(self, start: RoundStart) -> Preparation:
        return Preparation({**start.state, **(self._backdoor.prepare(start).state if self.plants else {})})

    def triggered_samples(self, samples: Samples, state: State) -> Mapping[str, Samples]:
        return self._backdoor.triggered_samples(samples, state) if self.plants else {}

    def metrics(self) -> tuple[str, ...]:
        return super().metrics() if self.plants else ()

    def ingredients(self, view: View) -> Ingredients:
        if view.own_data is None:
            raise self.needs_trial()

        def mark(samples: Samples) -> Samples:
            return next(iter(self.triggered_samples(samples, view.state).values()))

        return Ingredients(view, view.own_data, self.victim, self.rival, mark)

    @property
    def _backdoor(self) -> Backdoor:
        return Backdoor.model_construct(target=self.target, trigger=self.trigger)
