"""Updates that have nothing to do with the task."""

import math
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register
from fl_core.pieces.attacks.shared import noise, usual_norm

_NOISE_IN_THE_MEAN = 30  # honest norms. Noise adds up far more slowly than a gradient does.


@register("gaussian")
class Gaussian(CraftedAttack):
    """Independent normal entries, by default with mean zero and large enough to drown a plain mean."""

    mean: float = Field(default=0, description="of each entry")
    std: NonNegativeFloat | Literal["auto"] = Field(
        default="auto", description="of each entry; auto puts noise of 30 median honest norms into the mean of all n"
    )

    def craft(self, view: View) -> Tensor:
        d = view.honest.d
        drowning = _NOISE_IN_THE_MEAN * usual_norm(view) * view.n / math.sqrt(view.f * d)
        return noise(view, view.f, d, mean=self.mean, std=drowning if self.std == "auto" else self.std)


@register("random_fault")
class RandomFault(Gaussian):
    """Small and nearly constant entries, which Krum takes for the centre: GAA's random fault (Pan et al., 2020)."""

    mean: float = Field(default=0.01, description="of each entry")
    std: float = Field(default=0.0001, ge=0, description="of each entry")


@register("nonfinite")
class NonFinite(CraftedAttack):
    """Every entry NaN, infinite or 1e38: a test of a defence's arithmetic (ours)."""

    value: Literal["nan", "inf", "minus_inf", "huge"] = Field(default="nan", description="what is sent")

    def craft(self, view: View) -> Tensor:
        values = {"nan": math.nan, "inf": math.inf, "minus_inf": -math.inf, "huge": 1e38}
        return torch.full_like(view.honest.row(0), values[self.value])
