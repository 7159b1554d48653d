"""Xie, Koyejo and Gupta, "Fall of Empires", UAI 2020."""

from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register


@register("reverse")
class Reverse(CraftedAttack):
    """The honest mean times −ε (Xie et al., 2020). A small ε is aimed at Krum, a large one at Comed."""

    epsilon: float = Field(ge=0, description="the strength ε")

    def craft(self, view: View) -> Tensor:
        return view.honest.mean * -self.epsilon


PAPER_ATTACKS = (Reverse(epsilon=0.5), Reverse(epsilon=100))
