"""Xu et al., "Byzantine-robust Federated Learning through Collaborative Malicious Gradient Filtering", ICDCS 2022."""

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register
from fl_core.pieces.attacks.alie import USUAL_Z
from fl_core.pieces.attacks.shared import WithinSpread


@register("byzmean")
class ByzMean(WithinSpread, CraftedAttack):
    """Half of the attackers send ALIE's update, and the rest make it the mean of all n updates (Xu et al., 2022)."""

    z: float = Field(default=USUAL_Z, description="deviations below the honest mean, as in alie; the authors have 0.5")

    def craft(self, view: View) -> Tensor:
        n, f, plain = view.n, view.f, view.f // 2
        shift = -self.z * view.honest.std
        return view.honest.mean + torch.stack([shift] * plain + [shift * (n - plain) / (f - plain)] * (f - plain))
