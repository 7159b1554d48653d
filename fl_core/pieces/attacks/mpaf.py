"""Cao and Gong, "MPAF: Model Poisoning Attacks to Federated Learning based on Fake Clients", CVPR Workshops 2022."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.ground.registry import register
from fl_core.material.models.network import Network


@register("mpaf")
class Mpaf(Attack):
    """Drags the model toward one fixed, useless model, with a huge step (Cao and Gong, 2022). It sees no update."""

    scale: float = Field(default=1e6, gt=0, description="λ, which multiplies the way to that model")
    toward: Literal["random", "initial"] = Field(
        default="random", description="the initial model with each tensor's entries shuffled, or as it was"
    )

    def craft(self, view: View) -> Forgery:
        own = in_trial(self, view.own_data)
        if (goal := view.state.get("goal")) is None:
            goal = own.network.initial if self.toward == "initial" else _shuffled(own.network, view.rng)
        return Forgery((own.parameters - goal) * (self.scale / own.lr), {"goal": goal})


def _shuffled(network: Network, rng: np.random.Generator) -> Tensor:
    tensors = (network.initial[segment.slice] for segment in network.layout)
    return torch.cat([tensor[rng.permutation(len(tensor))] for tensor in tensors])
