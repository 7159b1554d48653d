"""Özfatura et al., "Aggressive or Imperceptible, or Both: Network Pruning Assisted Hybrid Byzantines", 2024."""

from statistics import NormalDist
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register

_PRUNING_STEPS = 100


@register("sparse", "hybrid")
class Sparse(Attack):
    """ALIE that goes much further on the few weights that matter most (Özfatura et al., 2024).

    The default z is 0 at n = 12 and f = 2, where only the masked weights are attacked. Outside a trial there is no
    model to prune, and the mask is random.
    """

    z: float | None = Field(
        default=None, description="deviations outside the mask; default Φ⁻¹((n − f − s)/(n − f)), s = ⌊n/2⌋ + 1 − f"
    )
    masked_z: float = Field(default=1.5, description="deviations inside the mask")
    density: float = Field(default=0.005, gt=0, le=1, description="the mask's share of the weights; it holds no bias")
    mask: Literal["pruned", "random"] = Field(
        default="pruned", description="what FORCE pruning keeps, on the attackers' samples, or a random choice"
    )

    def check(self, n: int, f: int) -> None:
        if self.z is None and f and not 0 < _share_passed(n, f) < 1:
            raise Infeasible(f"sparse has no default z at n = {n} and f = {f}: give z")

    def craft(self, view: View) -> Forgery:
        mask = view.state["mask"] if view.state else self._mask(view)
        z = NormalDist().inv_cdf(_share_passed(view.n, view.f)) if self.z is None else self.z
        rows = view.honest.mean - view.honest.std * torch.where(mask, self.masked_z, z)
        return Forgery(rows, {"mask": mask}, {"sparse.z": z})

    def _mask(self, view: View) -> Tensor:
        mask = torch.zeros_like(view.honest.mean, dtype=torch.bool)
        trainable = [segment for segment in view.honest.layout if segment.trainable]
        matrices = [segment for segment in trainable if len(segment.shape) > 1] or trainable
        places = torch.arange(len(mask), device=mask.device)
        weights = torch.cat([places[segment.slice] for segment in matrices])
        count = max(round(self.density * len(weights)), 1)
        if self.mask == "random" or view.own_data is None:
            return mask.index_fill(0, weights[view.rng.choice(len(weights), count, replace=False)], True)
        return mask.index_fill(0, _kept_by_force(view.own_data, weights, count, view.rng), True)


def _share_passed(n: int, f: int) -> float:
    return (n - n // 2 - 1) / (n - f)


def _kept_by_force(own: Probe, weights: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """De Jorge et al., ICLR 2021: keep ever fewer, by weight times the pruned model's gradient. One may come back."""
    kept = weights
    for size in np.geomspace(len(weights), count, _PRUNING_STEPS + 1)[1:]:
        pruned = own.parameters.index_fill(0, weights, 0).index_copy_(0, kept, own.parameters[kept])
        saliency = (own.parameters * own.network.gradient(pruned, own.at_most(own.batch_size, rng))).abs()
        kept = weights[saliency[weights].topk(round(size), sorted=False).indices]
    return kept
