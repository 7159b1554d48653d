"""Clients' optimisers. Each starts afresh in every round, so a client needs no state."""

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.optimizers import ClientOptimizer, LocalStep
from fl_core.ground.registry import register
from fl_core.ground.state import State


class _OnLocalObjective(ClientOptimizer):
    proximal: float = Field(default=0, ge=0, description="FedProx's μ: the loss gains μ/2·‖w − w₀‖² (Li et al., 2020)")
    clip: float | None = Field(default=None, gt=0, description="the greatest norm of a step's gradient")

    def _of_objective(self, gradient: Tensor, step: LocalStep) -> Tensor:
        if self.proximal:
            gradient = torch.add(gradient, step.parameters - step.start, alpha=self.proximal)
        return gradient if self.clip is None else gradient * (self.clip / gradient.norm()).clamp_max(1)


@register("sgd")
class ClientSgd(_OnLocalObjective):
    """Stochastic gradient descent, as `torch.optim.SGD` takes it.

    Its `momentum` lasts for one round's local steps. The setting `client_momentum` averages over rounds instead.
    """

    momentum: float = Field(default=0, ge=0, lt=1, description="β in b ← β·b + g")

    @property
    def follows_gradient(self) -> bool:
        return type(self) is ClientSgd and not (self.momentum or self.proximal or self.clip)

    def direction(self, gradient: Tensor, step: LocalStep) -> tuple[Tensor, State]:
        direction = self._of_objective(gradient, step)
        if not self.momentum:
            return direction, {}
        if step.state:
            direction = torch.add(direction, step.state["buffer"], alpha=self.momentum)
        return direction, {"buffer": direction}


@register("adam")
class ClientAdam(_OnLocalObjective):
    """Adam (Kingma and Ba, 2015), as a new `torch.optim.Adam` in each round takes it."""

    beta1: float = Field(default=0.9, ge=0, lt=1, description="the decay of the gradients' mean")
    beta2: float = Field(default=0.999, ge=0, lt=1, description="the decay of their squares' mean")
    epsilon: float = Field(default=1e-8, gt=0, description="added to the denominator")

    def direction(self, gradient: Tensor, step: LocalStep) -> tuple[Tensor, State]:
        gradient = self._of_objective(gradient, step)
        state = step.state or dict.fromkeys(("first", "second"), torch.zeros_like(gradient))
        first = torch.lerp(gradient, state["first"], self.beta1)
        second = torch.lerp(gradient.square(), state["second"], self.beta2)
        scale = (second / (1 - self.beta2**step.number)).sqrt_().add_(self.epsilon)
        return (first / (1 - self.beta1**step.number)).div_(scale), {"first": first, "second": second}
