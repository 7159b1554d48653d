"""Updates that have nothing to do with the task."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register


@register("gaussian", "random_fault")
class Gaussian(CraftedAttack):
    """Independent normal entries; by default nearly constant, which is GAA's random fault (Pan et al., 2020)."""

    mean: float = Field(default=0.01, description="of each entry")
    std: float = Field(default=0.0001, ge=0, description="of each entry")

    def craft(self, view: View) -> Tensor:
        like = view.honest.row(0)
        generator = torch.Generator(like.device).manual_seed(int(view.rng.integers(2**63)))
        return like.new_empty((view.f, len(like))).normal_(self.mean, self.std, generator=generator)


@register("nonfinite")
class NonFinite(CraftedAttack):
    """Every entry NaN, infinite or 1e38: a test of a defence's arithmetic (ours)."""

    value: Literal["nan", "inf", "minus_inf", "huge"] = Field(default="nan", description="what is sent")

    def craft(self, view: View) -> Tensor:
        values = {"nan": math.nan, "inf": math.inf, "minus_inf": -math.inf, "huge": 1e38}
        return torch.full_like(view.honest.row(0), values[self.value])
