"""Attacks that start from the Byzantine client's own data."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, View
from fl_core.ground.registry import register


class _OnOwnUpdate(Attack):
    @property
    def uses_own_updates(self) -> bool:
        return True

    def craft(self, view: View) -> Tensor:
        if view.own_updates is None:
            raise self.needs_trial()
        return view.own_updates


@register("sign_flip")
class SignFlip(_OnOwnUpdate):
    """The client's own update, negated (Pan et al., 2020). The negated honest mean is `reverse` with ε = 1."""

    scale: float = Field(default=1, ge=0, description="multiplies the negated update")

    def craft(self, view: View) -> Tensor:
        return super().craft(view) * -self.scale


@register("label_flip")
class LabelFlip(_OnOwnUpdate):
    """The client's update on its own data, with each label y replaced by C − 1 − y (Fang et al., 2020)."""

    needs_classes: ClassVar[bool] = True

    def relabel(self, labels: Tensor, classes: int) -> Tensor:
        return classes - 1 - labels
