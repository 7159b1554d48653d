"""The attack that joins a trigger to its deliveries. The papers' attacks are this one with other defaults."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.contracts.backdoor import Delivery, Trigger
from fl_core.contracts.poisoning import AttackingClient, Preparation, RoundStart
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.registry import ByName, Component, label_of, register
from fl_core.ground.state import State, nest, part
from fl_core.material.data.embedded import Raw, is_table, marked
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Problem
from fl_core.pieces.attacks.backdoors.feature import Feature
from fl_core.pieces.attacks.backdoors.patch import Patch
from fl_core.pieces.attacks.backdoors.word import Word

TriggerOption = Annotated[
    Annotated[Trigger, ByName] | Literal["auto"],
    Field(description="the mark on a sample; auto is patch for images, word for token ids, and otherwise feature"),
]
DeliveryOption = Annotated[
    tuple[Annotated[Delivery, ByName], ...], Field(description="what is done to the poisoned update, left to right")
]
TargetOption = Annotated[int, Field(ge=0, description="the class that marked samples are to get")]
SourceOption = Annotated[int | None, Field(ge=0, description="the only class that is marked; default all others")]
ShareOption = Annotated[float, Field(gt=0, le=1, description="the chance that such a sample in a batch is poisoned")]
_MOST_UNMARKED = 0.9


@register("backdoor")
class Backdoor(Attack):
    """Trains on batches in which some samples carry a trigger and the label `target` (Gu et al., 2017)."""

    needs_classes: ClassVar[bool] = True

    target: TargetOption = 0
    source: SourceOption = None
    poisoned_share: ShareOption = 0.5
    trigger: TriggerOption = "auto"
    delivery: DeliveryOption = ()
    steps: int | None = Field(
        default=None, ge=1, le=MOST_STEPS, description="an attacker's local steps; default an honest client's"
    )

    @model_validator(mode="after")
    def _two_classes(self) -> Self:
        if self.source == self.target:
            raise InputError(f"source = {self.source} is not allowed: it must differ from target")
        return self

    def parts(self) -> Iterator[Component]:
        yield from super().parts()
        if self.trigger == "auto":
            yield from (Patch(), Word(), Feature())

    def check_data(self, problem: Problem) -> None:
        require_classes(self, problem, target=self.target, source=self.source)
        if problem.raw_examples is None:
            self._trigger(len(problem.shape), problem.vocabulary is not None).check_data(problem)
        elif (trigger := self.raw_trigger(problem.raw_examples)).marks:
            trigger.before_encoder(problem.raw_examples)

    def check_classes(self, own: frozenset[int], public: frozenset[int], classes: int) -> None:
        if (self.source or 0) < classes and not (own - {self.target} if self.source is None else own & {self.source}):
            raise Infeasible(f"{self.label}: the attackers hold no sample of a class that they could relabel")

    def prepare(self, start: RoundStart) -> Preparation:
        own = start.own_data.samples
        trigger = self._trigger_for(own)
        table = start.embedded_triggers.get(self.trigger_label)
        pattern = table or part("trigger", start.state) or _visible_pattern(trigger, start.own_data)
        plans: dict[str, Tensor] = {}
        if start.f:
            if trigger.learns and len(victims := self._victims(own)):
                pattern = trigger.learn(pattern, start, own.take(victims), self.target)
            for index, delivery in enumerate(self.delivery):
                plans |= nest(f"delivery {index}", delivery.plan(start))
        state = nest("trigger", pattern) | plans
        return Preparation(state, instructions=plans if table else state)  # each client has the table

    def local_steps(self, honest: int, client: AttackingClient) -> int:
        return self.steps or honest

    def poison(self, batch: Samples, client: AttackingClient) -> Samples:
        victims = self._victims(batch)
        chosen = victims[client.rng.random(len(victims)) < self.poisoned_share]
        x, y, pattern = batch.x.clone(), batch.y.clone(), part("trigger", client.instructions)
        if table := client.embedded_triggers.get(self.trigger_label):
            x[chosen] = marked(x[chosen], table)
        else:
            x[chosen] = self._trigger_for(batch).stamp_in_training(x[chosen], pattern, client)
        y[chosen] = self.target
        return Samples(x, y)

    def constrain(self, update: Tensor, client: AttackingClient) -> Tensor:
        for index, delivery in enumerate(self.delivery):
            update = delivery.constrain(update, part(f"delivery {index}", client.instructions), client.lr)
        return update

    def craft(self, view: View) -> Forgery:
        rows = in_trial(self, view.own_updates)
        for index, delivery in enumerate(self.delivery):
            rows = delivery.send(rows, part(f"delivery {index}", view.state), view)
        return Forgery(rows, nest("trigger", part("trigger", view.state)))

    def triggered_samples(self, samples: Samples, state: State) -> Mapping[str, Samples]:
        victims = samples.take(self._victims(samples))
        stamp = marked if is_table(pattern := part("trigger", state)) else self._trigger_for(samples).stamp
        return {self.label: Samples(stamp(victims.x, pattern), torch.full_like(victims.y, self.target))}

    @property
    def trigger_label(self) -> str:
        return label_of(self.trigger)

    def raw_trigger(self, examples: Raw) -> Trigger:
        """The one that goes on an encoder's texts or pictures."""
        return self._trigger(axes=3, tokens=isinstance(examples, list))

    def _victims(self, samples: Samples) -> np.ndarray:
        labels = samples.y.cpu().numpy()
        return np.flatnonzero(labels != self.target if self.source is None else labels == self.source)

    def _trigger_for(self, samples: Samples) -> Trigger:
        return self._trigger(samples.x.dim() - 1, not samples.x.is_floating_point())

    def _trigger(self, axes: int, tokens: bool) -> Trigger:
        if isinstance(self.trigger, Trigger):
            return self.trigger
        return Word() if tokens else Patch() if axes > 1 else Feature()


def require_classes(attack: Attack, problem: Problem, **options: int | None) -> None:
    classes = problem.output_shape[-1]
    for key, value in options.items():
        if value is not None and value >= classes:
            raise InputError(f"{attack.name}: {key} = {value} is not allowed: the classes are 0 to {classes - 1}")


def _visible_pattern(trigger: Trigger, own: Probe) -> State:
    """A white patch on white paper marks nothing, and its failure would pass for the defence's merit."""
    pattern, x = trigger.pattern(own), own.samples.x
    if pattern and (trigger.stamp(x.clone(), pattern) == x).flatten(1).all(dim=1).float().mean() > _MOST_UNMARKED:
        raise Infeasible(
            f"trigger {trigger.label} would change almost no sample, since they already look like it there: "
            "give it another place or value, or use another trigger, such as blended for pictures"
        )
    return pattern
