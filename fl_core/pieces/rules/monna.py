"""Farhadkhani et al., "Robust Collaborative Learning with Linear Gradient Overhead", ICML 2023."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("monna")
class Monna(Rule):
    """The mean of the n − f updates nearest a trusted one (Farhadkhani et al., 2023).

    In the paper each peer trusts its own update. A server has none, so by default it takes the most central (ours).
    """

    weighting = SELECTS_THEN_WEIGHS

    pivot: NonNegativeInt | Literal["auto"] = Field(
        default="auto", description="the trusted row; auto is the one whose n − f nearest lie closest"
    )

    def check_rows(self, n: int, f: int) -> None:
        super().check_rows(n, f)
        self.require(self.pivot == "auto" or self.pivot < n, f"pivot = {self.pivot} to be below n", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        distances, kept = updates.distances(), updates.n - context.f
        pivot = updates.ranking(np.sort(distances, axis=1)[:, kept - 1])[0] if self.pivot == "auto" else self.pivot
        return mean_of(updates, updates.ranking(distances[pivot])[:kept])
