"""An episode of GAA, and the gradient of its discounted QV losses with respect to the policy.

With the workers' updates V held constant, θₖ = θ₀ − Σₜ lrₜ·αₜ·Vₜ. So the QV loss after round k depends on αₜ
through n numbers, −lrₜ·Vₜ·∇loss(θₖ), and the mean parameter likewise. Backpropagating through these gives
exactly the gradient of the unrolled episode, without a graph over any d-sized tensor.
"""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from fl_core.ground.state import State, nest, part
from fl_core.pieces.defenses.gaa.policies import Policy


@dataclass(frozen=True)
class EpisodeRound:
    """One round. Rows of `updates` are from the workers in `slots`; all but `updates` is small and on the CPU."""

    updates: Tensor
    slots: Tensor
    reach: Tensor
    """How far a weight of 1 moves the parameters along each row: −lr times the row's scale."""
    features: Tensor
    mean_parameter: Tensor
    loss: Tensor
    last_alpha: Tensor
    mean_slopes: Tensor
    """The derivative of every later mean parameter by this round's α."""
    loss_slopes: Tensor
    """Row k: the derivative by this round's α of the QV loss k + 1 rounds later."""

    def alpha(self, kind: Policy, policy: Tensor, inputs: tuple[Tensor, Tensor, Tensor] | None = None) -> Tensor:
        """The workers' weights: a softmax over those that sent something usable."""
        logits = kind.logits(policy, self.features, *(inputs or (self.mean_parameter, self.loss, self.last_alpha)))
        return torch.zeros_like(logits).index_put((self.slots,), logits[self.slots].softmax(dim=0))

    def followed_by(self, qv_gradient: Tensor) -> "EpisodeRound":
        """This step, once the QV gradient of one more round is known."""
        slopes = (self.reach * (self.updates @ qv_gradient).cpu().double()).nan_to_num(0.0, 0.0, 0.0)
        return replace(self, loss_slopes=torch.cat([self.loss_slopes, slopes[None]]))


def to_state(steps: list[EpisodeRound]) -> dict[str, Tensor]:
    return {key: value for index, step in enumerate(steps) for key, value in nest(str(index), vars(step)).items()}


def from_state(state: State) -> list[EpisodeRound]:
    saved = (part(str(index), state) for index in range(len(state) // len(fields(EpisodeRound))))
    return [
        EpisodeRound(**{key: value if key == "updates" else value.cpu() for key, value in step.items()})
        for step in saved
    ]


def policy_gradient(kind: Policy, policy: Tensor, steps: list[EpisodeRound], discount: float) -> Tensor:
    """Of Σₖ discountᵏ · (the QV loss after round k)."""
    policy = policy.detach().requires_grad_()
    with torch.enable_grad():
        # Zero in value; they carry how each later loss and mean parameter depends on the policy.
        loss_shifts, mean_shift = policy.new_zeros(len(steps) + 1), policy.new_zeros(())
        alpha = steps[0].last_alpha
        for index, step in enumerate(steps):
            alpha = step.alpha(kind, policy, (step.mean_parameter + mean_shift, step.loss + loss_shifts[index], alpha))
            change = (alpha - alpha.detach())[step.slots]
            loss_shifts = loss_shifts + torch.cat([policy.new_zeros(index + 1), step.loss_slopes @ change])
            mean_shift = mean_shift + step.mean_slopes @ change
        objective = loss_shifts[1:] @ discount ** torch.arange(len(steps), dtype=policy.dtype)
        return torch.autograd.grad(objective, policy)[0]
