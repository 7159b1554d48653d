"""Karimireddy, He and Jaggi, "Learning from History for Byzantine Robust Optimization", ICML 2021."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from fl_core.contracts.defense import Context, Rule
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import shrinkage


@register("centered_clipping", "centred_clipping")
class CenteredClipping(Rule):
    """Moves last round's aggregate toward each update by at most a radius (Karimireddy et al., 2021).

    In a pool, the centre is last round's aggregate whichever rule made it.
    """

    uses_previous = True
    weighting = "The clipped offsets are averaged by their samples."

    radius: PositiveFloat | Literal["auto"] = Field(
        default="auto", description="τ; auto is half of the updates' median distance from the centre"
    )
    iterations: int = Field(default=1, ge=1, le=MOST_STEPS, description="clipping steps in a round")

    def combine(self, updates: Updates, context: Context) -> Tensor:
        centre = torch.zeros_like(updates.row(0)) if context.previous is None else context.previous
        for _ in range(self.iterations):
            offsets = Updates(updates.rows - centre)
            radius = float(np.median(offsets.norms)) / 2 if self.radius == "auto" else self.radius
            centre = centre + offsets.weighted_sum(shrinkage(offsets.norms, radius) * updates.weights)
        return centre
