"""Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed Learning", ICML 2018."""

from typing import ClassVar

import torch
from torch import Tensor

from fl_core.contracts.defense import Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("comed", "median")
class Comed(Rule):
    """The median of each coordinate; for even n, the mean of the middle two (Yin et al., 2018)."""

    weighting: ClassVar[str | None] = (
        "The weighted median, which holds while the attackers claim under half of the samples."
    )

    def combine(self, updates: Updates, context: Context) -> Tensor:
        return _weighted_median(updates) if updates.weighted else updates.median


def _weighted_median(updates: Updates) -> Tensor:
    """Where exactly half of the samples lie on each side, the mean of the two values in the middle."""
    values, order = updates.rows.sort(dim=0)
    below = torch.as_tensor(updates.counts, dtype=torch.float64, device=order.device)[order].cumsum_(dim=0)
    half = below[-1] / 2
    low, high = (values.gather(0, short.sum(dim=0, keepdim=True))[0] for short in (below < half, below <= half))
    return low / 2 + high / 2
