"""The GAA defence: weights from a policy that is learned while the model trains."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context, Defense
from fl_core.contracts.measurement import Measurement
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.registry import register
from fl_core.ground.state import State, nest, part
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.gaa.episode import EpisodeRound, from_state, policy_gradient, to_state
from fl_core.pieces.defenses.gaa.policies import AgreementPolicy, PaperPolicy, Policy, ReceivedRound
from fl_core.pieces.defenses.screened import LONGEST

_POLICIES: dict[str, Policy] = {"paper": PaperPolicy(), "agreement": AgreementPolicy()}


@register("gaa")
class Gaa(Defense):
    """Weighs the updates by a policy that learns to lower the loss on a quasi-validation (QV) set (Pan et al., 2020).

    The QV set is the public set, so `public_size` and the other `public_` settings shape it. GAA needs no bound
    on f. A softmax weight is never zero, so updates that are not finite or far too long get none at all (ours).
    """

    uses_public_data = True

    features: Literal["paper", "agreement"] = Field(default="paper", description="the paper's policy, or ours")
    episode: int = Field(default=5, ge=1, le=MOST_STEPS, description="T, the rounds between two steps of the policy")
    discount: float = Field(default=0.9, ge=0, le=1, description="γ, on later rounds' QV losses")
    policy_lr: float = Field(default=0.01, ge=0, description="Adam's step size for the policy")
    trusted_worker: bool = Field(default=False, description="the server joins as one more worker, on the QV set")
    samples: int = Field(default=1000, ge=1, description="QV samples used in a round, at most")
    bound: float | None = Field(
        default=10,
        ge=1,
        description="the longest update that counts, in the server's own longest or the round's shortest",
    )

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        kind, probe = _POLICIES[self.features], context.probe
        qv = probe.at_most(self.samples, context.rng)
        qv_gradient = probe.network.gradient(probe.parameters, qv)
        longest, own = self._longest(updates, context)
        received, slots, workers = self._workers(updates, longest, context)
        learner = {key: value.cpu() for key, value in part("learner", context.state).items()}
        learner = learner or _new_learner(kind.initial(workers))
        steps = [step.followed_by(qv_gradient) for step in from_state(part("episode", context.state))]
        if len(steps) == self.episode:
            learner = self._adam_step(learner, policy_gradient(kind, learner["policy"], steps, self.discount))
            steps = []
        if received is None:  # no step is made, and the episode starts anew
            return Aggregate(torch.zeros_like(qv_gradient), np.zeros(updates.n), nest("learner", learner) | own)

        current = ReceivedRound(received, slots, workers, probe, qv, context.rng, context.previous)
        seen = kind.observe(current, part("history", context.state))
        reach = torch.from_numpy(-probe.lr * seen.scales)
        step = EpisodeRound(
            updates=received.rows,
            slots=torch.from_numpy(slots),
            reach=reach,
            features=torch.from_numpy(seen.features),
            mean_parameter=probe.parameters.mean().cpu().double(),
            loss=torch.tensor(min(probe.network.loss(probe.parameters, qv), 1e30), dtype=torch.float64),
            last_alpha=context.state.get("alpha", torch.full((workers,), 1 / workers, dtype=torch.float64)).cpu(),
            mean_slopes=(reach * received.rows.mean(dim=1).cpu()).nan_to_num(0.0, 0.0, 0.0),
            loss_slopes=reach.new_zeros((0, received.n)),
        )
        alpha = step.alpha(kind, learner["policy"])
        state = {"alpha": alpha} | own | nest("history", seen.history)
        state |= nest("learner", learner) | nest("episode", to_state([*steps, step]))
        weights = alpha.numpy()
        return Aggregate(
            vector=received.weighted_sum(weights[slots] * seen.scales),
            weights=weights[updates.senders],
            state=state,
            metrics={"gaa.qv_loss": Measurement(float(step.loss), higher_is_better=False)}
            | ({"gaa.trusted_weight": weights[-1]} if self.trusted_worker else {}),
        )

    def _longest(self, updates: Updates, context: Context) -> tuple[float, dict[str, Tensor]]:
        """The bound on a norm, and the memory behind it. Beside one honest worker, no attacker can raise it."""
        if self.bound is None:
            return np.inf, {}
        own, shortest = float(context.state.get("own_norm", 0)), updates.norms.min()
        if not updates.norms.max() < self.bound * max(own, shortest):  # only then is the server's update worth its cost
            own = max(own, Updates(context.probe.simulated_updates(1, context.rng)).norms[0])
        return min(self.bound * max(own, shortest), LONGEST), {"own_norm": torch.tensor(own, dtype=torch.float64)}

    def _workers(self, updates: Updates, longest: float, context: Context) -> tuple[Updates | None, np.ndarray, int]:
        """The usable updates, if any, their workers' slots, and the number of slots."""
        slots, workers = updates.senders, context.clients or updates.n
        if self.trusted_worker:
            updates = Updates(torch.cat([updates.rows, context.probe.simulated_updates(1, context.rng)]))
            slots, workers = np.append(slots, workers), workers + 1
        usable = np.flatnonzero(np.isfinite(updates.norms) & (updates.norms <= longest))
        if len(usable) == updates.n:
            return updates, slots, workers
        return updates.subset(usable) if len(usable) else None, slots[usable], workers

    def _adam_step(self, learner: State, gradient: Tensor) -> dict[str, Tensor]:
        gradient = gradient.nan_to_num(0.0).clamp(-1, 1)
        count = learner["count"] + 1
        first = torch.lerp(gradient, learner["first"], 0.9)
        second = torch.lerp(gradient.square(), learner["second"], 0.999)
        direction = first / (1 - 0.9**count) / ((second / (1 - 0.999**count)).sqrt() + 1e-8)
        return {
            "policy": learner["policy"] - self.policy_lr * direction,
            "first": first,
            "second": second,
            "count": count,
        }


def _new_learner(policy: Tensor) -> dict[str, Tensor]:
    zeros = torch.zeros_like(policy)
    return {"policy": policy, "first": zeros, "second": zeros, "count": policy.new_zeros(())}
