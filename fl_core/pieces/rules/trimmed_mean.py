"""Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", ICML 2018."""

import torch
from torch import Tensor

from fl_core.contracts.defense import Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("trimmed_mean", "trmean")
class TrimmedMean(Rule):
    """Per coordinate, the mean of what is left without the f least and the f greatest values (Yin et al., 2018)."""

    def combine(self, updates: Updates, context: Context) -> Tensor:
        # Summing what is kept; subtracting the extremes from a total would lose the honest values.
        kept = range(context.f, updates.n - context.f)
        total = torch.zeros_like(updates.row(0))
        for rank in kept:
            total += updates.order_statistic(rank)
        return total.div_(len(kept))
