"""Blanchard, El Mhamdi, Guerraoui and Stainer, "Machine Learning with Adversaries", NeurIPS 2017."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.rules.krum import Krum


@register("multi_krum")
class MultiKrum(Krum):
    """The mean of the m updates with the best Krum scores, from one scoring (Blanchard et al., 2017)."""

    weighting: ClassVar[str | None] = SELECTS_THEN_WEIGHS

    m: int | None = Field(default=None, ge=1, description="updates to average; default n − f")

    def check_rows(self, n: int, f: int) -> None:
        super().check_rows(n, f)
        self.require((self.m or 1) <= n - f, f"m = {self.m} to be at most n - f", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        m = self.m or updates.n - context.f
        return replace(mean_of(updates, self.ranking(updates, context.f)[:m]), metrics={"multi_krum.m": m})
