"""Xie, Koyejo and Gupta, "Generalized Byzantine-tolerant SGD", 2018."""

import torch
from torch import Tensor

from fl_core.contracts.defense import Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("meamed")
class Meamed(Rule):
    """Per coordinate, the mean of the n − f values nearest the median (Xie et al., 2018)."""

    def combine(self, updates: Updates, context: Context) -> Tensor:
        return mean_around_median(updates, updates.n - context.f)


def mean_around_median(updates: Updates, count: int) -> Tensor:
    """The nearest values are neighbours in sorted order, so it is enough to find where they start."""
    ordered, median, spare = updates.sorted, updates.median, updates.n - count
    # The window moves up once for each low value that is farther out than the one that would replace it.
    start = (median - ordered[:spare] > ordered[count:] - median).sum(dim=0)
    return ordered.gather(0, start + torch.arange(count, device=start.device)[:, None]).mean(dim=0)
