"""Özfatura, Özfatura, Küpçü and Gündüz, "Byzantines Can Also Learn from History", IEEE TIFS 2024."""

import math
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register
from fl_core.pieces.attacks.shared import usual_norm


@register("rop")
class Rop(CraftedAttack):
    """The last aggregate, plus a step at right angles to where training is heading (Özfatura et al., 2024).

    It is aimed at centred clipping, which lets through whatever lies near the last aggregate.
    """

    z: NonNegativeFloat | Literal["auto"] = Field(
        default="auto", description="the step's length; auto is 10 median honest norms, and the paper has 1"
    )
    angle: float = Field(default=270, description="θ in degrees, between the step and the reference")
    reference: float = Field(default=0.9, ge=0, le=1, description="λ: the last aggregate's share, beside the mean's")
    position: float = Field(default=1, ge=0, le=1, description="ρ: the same, in the point that the step starts from")

    def craft(self, view: View) -> Tensor:
        mean = view.honest.mean
        previous = torch.zeros_like(mean) if view.previous is None else view.previous
        along = normalize(torch.lerp(mean, previous, self.reference), dim=0, eps=1e-30)
        across = normalize(1 - along.sum() * along, dim=0, eps=1e-30)
        angle, z = math.radians(self.angle), 10 * usual_norm(view) if self.z == "auto" else self.z
        return torch.lerp(mean, previous, self.position) + z * (math.sin(angle) * across + math.cos(angle) * along)
