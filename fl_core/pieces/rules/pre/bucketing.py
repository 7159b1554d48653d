"""Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", ICLR 2022."""

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import Context, Pre
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("bucketing")
class Bucketing(Pre):
    """The means of random groups of updates; the rule after it must serve f of ⌈n/size⌉ (Karimireddy et al., 2022)."""

    weighting = "A group is averaged by its samples, and then holds them all."

    size: int = Field(default=2, ge=1, description="s, the updates in a group")

    def rows_left(self, n: int, f: int) -> int:
        return -(-n // self.size)

    def transform(self, updates: Updates, context: Context) -> Updates:
        buckets = context.rng.permutation(updates.n) // self.size
        members = np.arange(self.rows_left(updates.n, context.f))[:, None] == buckets
        return updates.averaged(members)
