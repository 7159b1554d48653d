"""Steps that bound each update's norm. An update that is not finite becomes zero."""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from fl_core.contracts.defense import Context, Pre
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("clip", "clipping")
class Clip(Pre):
    """Shrinks each update to a given norm at most (Sun et al., 2019)."""

    weighting = "Each update keeps its samples."
    keeps_senders = True

    radius: PositiveFloat | Literal["auto"] = Field(default="auto", description="the greatest norm; auto is the median")

    def transform(self, updates: Updates, context: Context) -> Updates:
        return updates.clipped(float(np.median(updates.norms)) if self.radius == "auto" else self.radius)


@register("arc")
class AdaptiveRobustClipping(Pre):
    """Shrinks the ⌊2(f/n)(n − f)⌋ longest updates to the norm of the next (Allouah et al., 2025)."""

    weighting = "Each update keeps its samples."
    keeps_senders = True

    def rows_left(self, n: int, f: int) -> int:
        if f >= n:
            raise Infeasible(f"arc needs n > f, but n = {n} and f = {f}")
        return n

    def transform(self, updates: Updates, context: Context) -> Updates:
        n, f = updates.n, context.f
        return updates.clipped(np.sort(updates.norms)[n - 2 * f * (n - f) // n - 1])
