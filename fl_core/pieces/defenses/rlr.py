"""Ozdayi, Kantarcioglu and Gel, "Defending against Backdoors in Federated Learning with Robust Learning Rate",
AAAI 2021."""

from dataclasses import replace
from math import isqrt
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt

from fl_core.contracts.defense import Aggregate, Context, Rule
from fl_core.contracts.measurement import Measurement
from fl_core.ground.registry import ByName, register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.arithmetic import trainable
from fl_core.pieces.defenses.screened import Screened
from fl_core.pieces.rules.mean import Mean


@register("rlr", "robust_learning_rate")
class RobustLearningRate(Screened):
    """The mean, negated in each coordinate where the updates' signs sum to less than θ in size (Ozdayi et al., 2021).

    It is made for backdoors, and for updates of many local steps. It does not bound an update's size.
    """

    weighting = "Each update has one vote, and the samples are left to the rule inside."

    threshold: PositiveInt | Literal["auto"] | None = Field(
        default="auto", description="θ; auto is f + 1 and at least √n, and none is 2f and at least 4"
    )
    rule: Annotated[Rule, ByName] = Field(default=Mean(), description="gives the vector that is negated")

    def check_rows(self, n: int, f: int) -> None:
        self.require(n >= self._theta(n, f), f"n >= its threshold of {self._theta(n, f)}", n, f)
        self.rule.check(n, f)

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        result = self.rule.apply(updates, context)
        disputed = trainable(updates).sign().sum(dim=0).abs_() < self._theta(updates.n, context.f)
        vector = result.vector.clone()
        vector[: len(disputed)] *= torch.where(disputed, -1, 1)
        negated = Measurement(int(disputed.sum()) / len(disputed), fraction=True)
        return replace(result, vector=vector, weights=None, metrics={**result.metrics, "rlr.negated_share": negated})

    def _theta(self, n: int, f: int) -> int:
        """f attackers cannot reach f + 1 alone, and n random signs sum to about √n. Far more negates honest steps."""
        return max(f + 1, isqrt(n)) if self.threshold == "auto" else self.threshold or max(4, 2 * f)
