"""Xie, Koyejo and Gupta, "Zeno: Distributed SGD with Suspicion-based Fault-tolerance", ICML 2019."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("zeno")
class Zeno(Rule):
    """The mean of the n − f updates whose own step lowers the public loss most, less ρ‖update‖² (Xie et al., 2019)."""

    weighting: ClassVar[str | None] = SELECTS_THEN_WEIGHS
    uses_public_data: ClassVar[bool] = True

    rho: float = Field(default=0.0005, ge=0, description="ρ, the penalty on an update's squared norm")
    samples: int = Field(default=100, ge=1, description="public samples scored in a round, at most")

    def check_rows(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        samples = context.probe.at_most(self.samples, context.rng)
        costs = [
            context.probe.loss_after(updates.row(index), samples) + self.rho * norm**2 if norm < np.inf else np.inf
            for index, norm in enumerate(updates.norms)
        ]
        return mean_of(updates, updates.ranking(np.array(costs))[: updates.n - context.f])
