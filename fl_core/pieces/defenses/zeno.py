"""Xie, Koyejo and Gupta, "Zeno: Distributed SGD with Suspicion-based Fault-tolerance", ICML 2019."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.updates import Updates

_PAPER_RHO, _PAPER_RATIO = 0.0005, 200  # at a learning rate of 0.1


@register("zeno")
class Zeno(Rule):
    """The mean of the n − f updates whose own step lowers the public loss most, less ρ‖update‖² (Xie et al., 2019)."""

    weighting = SELECTS_THEN_WEIGHS
    uses_public_data = True

    rho: NonNegativeFloat | Literal["auto"] = Field(
        default="auto", description="ρ, the penalty on an update's squared norm; auto is lr / (200 × local steps)"
    )
    rho_ratio: float | None = Field(default=None, gt=0, description="makes ρ = lr / this; the authors' code has 200")
    penalty: Literal["sum", "mean"] = Field(
        default="sum", description="of an update's squares: the paper has their sum, the authors' code their mean"
    )
    samples: int = Field(default=100, ge=1, description="public samples scored in a round, at most")

    @model_validator(mode="after")
    def _one_rho(self) -> Self:
        """Beside `rho_ratio`, `rho` is idle. It keeps the value that stored runs hold, and so they keep their ids."""
        if self.rho_ratio:
            if self.rho not in ("auto", _PAPER_RHO):
                raise InputError("rho_ratio stands in place of rho: give one of them")
            object.__setattr__(self, "rho", _PAPER_RHO)
            self.model_fields_set.discard("rho")
        return self

    def check_rows(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        samples = context.probe.at_most(self.samples, context.rng)
        rho = context.lr / (_PAPER_RATIO * context.probe.local_steps) if self.rho == "auto" else self.rho
        rho = context.lr / self.rho_ratio if self.rho_ratio else rho
        rho /= updates.d if self.penalty == "mean" else 1
        costs = [
            context.probe.loss_after(updates.row(index), samples) + rho * norm**2 if norm < np.inf else np.inf
            for index, norm in enumerate(updates.norms)
        ]
        return mean_of(updates, updates.ranking(np.array(costs))[: updates.n - context.f])
