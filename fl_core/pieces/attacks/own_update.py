"""Attacks that start from the Byzantine client's own data."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, View, in_trial
from fl_core.ground.registry import register


@register("sign_flip")
class SignFlip(Attack):
    """The client's own update, negated (Pan et al., 2020). The negated honest mean is `reverse` with ε = 1."""

    scale: float = Field(default=1, ge=0, description="multiplies the negated update")

    @property
    def uses_own_updates(self) -> bool:
        return True

    def craft(self, view: View) -> Tensor:
        return in_trial(self, view.own_updates) * -self.scale


@register("label_flip")
class LabelFlip(Attack):
    """The client's update on its own data, with each label y replaced by C − 1 − y (Fang et al., 2020)."""

    needs_classes: ClassVar[bool] = True

    def relabel(self, labels: Tensor, classes: int) -> Tensor:
        return classes - 1 - labels

    def craft(self, view: View) -> Tensor:
        return in_trial(self, view.own_updates)
