"""Özfatura et al., "Aggressive or Imperceptible, or Both: Network Pruning Assisted Hybrid Byzantines", 2024."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.pieces.attacks.alie import ZOption, share_passed, z_for
from fl_core.pieces.attacks.shared import WithinSpread

_PRUNING_STEPS, _FURTHER = 100, 1.5


@register("sparse", "hybrid")
class Sparse(WithinSpread, Attack):
    """ALIE that goes much further on the few weights that matter most (Özfatura et al., 2024).

    The authors have `z: none`, which is ALIE's NeurIPS formula, and `masked_z: 1.5`. Outside a trial there is no
    model to prune, and the mask is random.
    """

    z: ZOption = "auto"
    masked_z: float | Literal["auto"] = Field(default="auto", description="z inside the mask; auto is 1.5 further out")
    density: float = Field(default=0.005, gt=0, le=1, description="the mask's share of the weights; it holds no bias")
    mask: Literal["pruned", "random"] = Field(
        default="pruned", description="what FORCE pruning keeps, on the attackers' samples, or a random choice"
    )

    def check(self, n: int, f: int) -> None:
        if self.z is None and f and not 0 < share_passed(n, f, "neurips") < 1:
            raise Infeasible(f"sparse: the paper's formula has no z at n = {n} and f = {f}: give z")

    def craft(self, view: View) -> Forgery:
        mask = view.state["mask"] if view.state else self._mask(view)
        z = z_for(self.z, view, "neurips")
        masked_z = z + math.copysign(_FURTHER, z) if self.masked_z == "auto" else self.masked_z
        rows = view.honest.mean - view.honest.std * torch.where(mask, masked_z, z)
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


def _kept_by_force(own: Probe, weights: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """De Jorge et al., ICLR 2021: keep ever fewer, by weight times the pruned model's gradient. One may come back."""
    kept = weights
    for size in np.geomspace(len(weights), count, _PRUNING_STEPS + 1)[1:]:
        pruned = own.parameters.index_fill(0, weights, 0).index_copy_(0, kept, own.parameters[kept])
        saliency = (own.parameters * own.network.gradient(pruned, own.at_most(own.batch_size, rng))).abs()
        kept = weights[saliency[weights].topk(round(size), sorted=False).indices]
    return kept
