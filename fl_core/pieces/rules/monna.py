"""Farhadkhani et al., "Robust Collaborative Learning with Linear Gradient Overhead", ICML 2023."""

from typing import ClassVar

from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("monna")
class Monna(Rule):
    """The mean of the n − f updates nearest a trusted one (Farhadkhani et al., 2023).

    It is only as honest as that row, which a changing schedule or subsampling can hand to an attacker.
    """

    weighting: ClassVar[str | None] = SELECTS_THEN_WEIGHS

    pivot: int = Field(default=0, ge=0, description="the trusted row")

    def check_rows(self, n: int, f: int) -> None:
        super().check_rows(n, f)
        self.require(self.pivot < n, f"pivot = {self.pivot} to be below n", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        return mean_of(updates, updates.ranking(updates.distances()[self.pivot])[: updates.n - context.f])
