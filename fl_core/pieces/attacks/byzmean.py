"""Xu et al., "Byzantine-robust Federated Learning through Collaborative Malicious Gradient Filtering", ICDCS 2022."""

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register


@register("byzmean")
class ByzMean(CraftedAttack):
    """Half of the attackers send ALIE's update, and the rest make it the mean of all n updates (Xu et al., 2022)."""

    z: float = Field(default=0.5, description="standard deviations below the honest mean")

    def craft(self, view: View) -> Tensor:
        n, f, plain = view.n, view.f, view.f // 2
        shift = -self.z * view.honest.std
        return view.honest.mean + torch.stack([shift] * plain + [shift * (n - plain) / (f - plain)] * (f - plain))
