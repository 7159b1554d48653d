"""Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", ICML 2018."""

from torch import Tensor

from fl_core.contracts.defense import Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("comed", "median")
class Comed(Rule):
    """The median of each coordinate; for even n, the mean of the middle two (Yin et al., 2018)."""

    def combine(self, updates: Updates, context: Context) -> Tensor:
        return updates.median
