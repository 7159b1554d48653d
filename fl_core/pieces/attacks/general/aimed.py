"""What the general attacks share: a class to erase, or a backdoor to plant."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from pydantic import Field, NonNegativeInt

from fl_core.contracts.attack import Attack, View, in_trial
from fl_core.contracts.poisoning import Preparation, RoundStart
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import Component
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Problem
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, TargetOption, TriggerOption, require_classes
from fl_core.pieces.attacks.general.ingredients import Ingredients


class Aimed(Attack):
    needs_classes: ClassVar[bool] = True

    victim: int = Field(default=0, ge=0, description="the class that it harms")
    further_victims: tuple[NonNegativeInt, ...] = Field(
        default=(), description="the next choices after victim; a class that the attackers do not hold is passed over"
    )
    victim_count: int = Field(default=1, ge=1, description="of victim and those, it harms so many classes at once")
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
    @abstractmethod
    def needs_victims(self) -> bool:
        """Whether it takes a gradient on the victim class."""

    def parts(self) -> Iterator[Component]:
        yield from super().parts()
        if self.plants:
            yield from self._backdoor.parts()

    def check_data(self, problem: Problem) -> None:
        require_classes(self, problem, victim=max(self._victims), rival=self.rival, target=self.target)

    def check_classes(self, own: frozenset[int], public: frozenset[int], classes: int) -> None:
        if self.needs_victims and max(self._victims) < classes and own.isdisjoint(self._victims):
            raise Infeasible(f"{self.name}: victim = {self.victim}, but the attackers hold no sample of that class")

    def prepare(self, start: RoundStart) -> Preparation:
        return Preparation({**start.state, **(self._backdoor.prepare(start).state if self.plants else {})})

    def triggered_samples(self, samples: Samples, state: State) -> Mapping[str, Samples]:
        return self._backdoor.triggered_samples(samples, state) if self.plants else {}

    def metrics(self) -> tuple[str, ...]:
        return super().metrics() if self.plants else ()

    def ingredients(self, view: View) -> Ingredients:
        own = in_trial(self, view.own_data)
        return Ingredients(view, own, self._victims, self.victim_count, self.rival, self._backdoor)

    @property
    def _victims(self) -> tuple[int, ...]:
        return self.victim, *self.further_victims

    @property
    def _backdoor(self) -> Backdoor:
        return Backdoor.model_construct(target=self.target, trigger=self.trigger)
