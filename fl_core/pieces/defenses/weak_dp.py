"""Sun, Kairouz, Suresh and McMahan, "Can You Really Backdoor Federated Learning?", arXiv 1911.07963."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.arithmetic import clipped_mean, with_noise
from fl_core.pieces.defenses.screened import Screened


@register("weak_dp")
class WeakDp(Screened):
    """Clips each client's change of the model, averages, and adds Gaussian noise (Sun et al., 2019).

    Both options are absolute, and their defaults suit rounds of whole epochs: scale them down for single steps.
    It promises no privacy.
    """

    weighting: ClassVar[str | None] = "The clipped updates are averaged by their samples."

    radius: float = Field(default=5, gt=0, description="the greatest norm of a change, which is lr times an update")
    noise: float = Field(default=0.025, ge=0, description="the deviation of the noise in each parameter")

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        mean = clipped_mean(updates, np.arange(updates.n), self.radius / context.lr)
        return with_noise(mean, self.noise / context.lr, updates.layout, context.rng)
