"""Sun, Kairouz, Suresh and McMahan, "Can You Really Backdoor Federated Learning?", arXiv 1911.07963."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.arithmetic import clipped_mean, with_noise
from fl_core.pieces.defenses.screened import Screened


@register("weak_dp")
class WeakDp(Screened):
    """Clips each client's change of the model, averages, and adds Gaussian noise (Sun et al., 2019).

    It promises no privacy.
    """

    weighting = "The clipped updates are averaged by their samples."

    radius: PositiveFloat | Literal["auto"] = Field(
        default="auto", description="the greatest norm of a change, which is lr times an update; auto is the median"
    )
    noise: NonNegativeFloat | Literal["auto"] = Field(
        default="auto", description="its deviation in each parameter; auto makes the noise as long as the radius"
    )

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        radius = float(np.median(updates.norms)) if self.radius == "auto" else self.radius / context.lr
        noise = radius / updates.layout.trainable_size**0.5 if self.noise == "auto" else self.noise / context.lr
        return with_noise(clipped_mean(updates, np.arange(updates.n), radius), noise, updates.layout, context.rng)
