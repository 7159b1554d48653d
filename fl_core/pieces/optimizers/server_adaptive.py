"""Reddi et al., "Adaptive Federated Optimization", ICLR 2021."""

from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.optimizers import Rates, ServerOptimizer
from fl_core.ground.registry import register
from fl_core.ground.state import State


class _Adaptive(ServerOptimizer):
    default_lr: ClassVar[float] = 0.01

    beta1: float = Field(default=0.9, ge=0, lt=1, description="β₁, the decay of the changes' mean")
    beta2: float = Field(default=0.99, ge=0, lt=1, description="β₂, the decay of their squares' mean")
    tau: float = Field(default=0.001, gt=0, description="τ, added to the denominator")
    form: Literal["paper", "flower"] = Field(
        default="paper", description="v starts at τ², or at 0 as in Flower, whose FedAdam also corrects the bias"
    )

    @abstractmethod
    def second_moment(self, earlier: Tensor, squared: Tensor) -> Tensor: ...

    def correction(self, steps: int) -> float:
        return 1.0

    def step(self, parameters: Tensor, update: Tensor, state: State, rates: Rates) -> tuple[Tensor, State]:
        change = torch.add(update, parameters, alpha=rates.weight_decay).mul_(-rates.lr)
        state = state or {
            "first": torch.zeros_like(change),
            "second": torch.full_like(change, self.tau**2 if self.form == "paper" else 0),
            "steps": torch.tensor(0),
        }
        first, steps = torch.lerp(change, state["first"], self.beta1), state["steps"] + 1
        second = self.second_moment(state["second"], change.square())
        size = rates.server_lr * self.correction(int(steps))
        # An infinite v would freeze a coordinate for good without a sign, so it counts as divergence.
        scale = second.sqrt().add_(self.tau).nan_to_num_(torch.nan, torch.nan)
        return torch.addcdiv(parameters, first, scale, value=size), {"first": first, "second": second, "steps": steps}


@register("adam", "fedadam")
class FedAdam(_Adaptive):
    """FedAdam: Adam on the change Δ = −lr × aggregate, with step size `server_lr` (Reddi et al., 2021)."""

    def second_moment(self, earlier: Tensor, squared: Tensor) -> Tensor:
        return torch.lerp(squared, earlier, self.beta2)

    def correction(self, steps: int) -> float:
        return (
            (1 - self.beta2 ** (steps + 1)) ** 0.5 / (1 - self.beta1 ** (steps + 1)) if self.form == "flower" else 1.0
        )


@register("yogi", "fedyogi")
class FedYogi(_Adaptive):
    """FedYogi: as FedAdam, but v moves toward Δ² by a step that does not depend on v (Reddi et al., 2021)."""

    def second_moment(self, earlier: Tensor, squared: Tensor) -> Tensor:
        return torch.addcmul(earlier, squared, (earlier - squared).sign_(), value=self.beta2 - 1)
