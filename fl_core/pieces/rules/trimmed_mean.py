"""Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", ICML 2018."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.defense import Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("trimmed_mean", "trmean")
class TrimmedMean(Rule):
    """Per coordinate, the mean of what is left without the f least and the f greatest values (Yin et al., 2018)."""

    weighting: ClassVar[str | None] = (
        "It drops f values from each side whatever their samples, and averages the rest by theirs."
    )

    def combine(self, updates: Updates, context: Context) -> Tensor:
        if updates.weighted:
            return _weighted(updates, context.f)
        # Summing what is kept; subtracting the extremes from a total would lose the honest values.
        kept = range(context.f, updates.n - context.f)
        total = torch.zeros_like(updates.row(0))
        for rank in kept:
            total += updates.order_statistic(rank)
        return total.div_(len(kept))


def _weighted(updates: Updates, f: int) -> Tensor:
    # Equal values are ordered by their samples, so that no tie falls by slot.
    by_count = np.argsort(updates.counts, kind="stable")
    values, order = (part[f : updates.n - f] for part in updates.rows[by_count].sort(dim=0, stable=True))
    counts = values.new_tensor(updates.counts[by_count])[order]
    return (values * (counts / counts.sum(dim=0))).sum(dim=0)
