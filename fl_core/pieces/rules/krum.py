"""Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries", NeurIPS 2017."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import SELECTS_ONE, SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("krum")
class Krum(Rule):
    """The update with the least sum of squared distances to its n − f − 2 nearest (Blanchard et al., 2017)."""

    weighting = SELECTS_ONE

    p: int = Field(default=2, ge=1, le=64, description="distances are ℓp norms")
    neighbours: Literal["paper", "byzfl"] = Field(default="paper", description="count n − f − 2, or n − f − 1")

    def check_rows(self, n: int, f: int) -> None:
        self.require(n >= 2 * f + 3, "n >= 2f + 3", n, f)

    def ranking(self, updates: Updates, f: int) -> np.ndarray:
        """Rows from the best score to the worst. Bulyan's last steps run out of neighbours, so at least one counts."""
        count = max(updates.n - f - (2 if self.neighbours == "paper" else 1), 1)
        return updates.ranking(np.sort(self.squared_distances(updates), axis=1)[:, 1 : count + 1].sum(axis=1))

    def squared_distances(self, updates: Updates) -> np.ndarray:
        return updates.geometry.squared_distances if self.p == 2 else updates.distances(self.p) ** 2

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        return mean_of(updates, self.ranking(updates, context.f)[:1])


@register("multi_krum")
class MultiKrum(Krum):
    """The mean of the m updates with the best Krum scores, from one scoring (Blanchard et al., 2017)."""

    weighting = SELECTS_THEN_WEIGHS

    m: int | None = Field(default=None, ge=1, description="updates to average; default n − f")

    def check_rows(self, n: int, f: int) -> None:
        super().check_rows(n, f)
        self.require((self.m or 1) <= n - f, f"m = {self.m} to be at most n - f", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        m = self.m or updates.n - context.f
        return replace(mean_of(updates, self.ranking(updates, context.f)[:m]), metrics={"multi_krum.m": m})
