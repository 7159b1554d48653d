"""Molodtsov et al., "Bant: Byzantine Antidote via Trial Function and Trust Scores", AAAI 2026."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.screened import Screened, no_step

_IDLE_RATE = 0.001


class OnTrialLoss(Screened):
    """The three forms weigh clients by how their own steps fare on the public set, and need no f."""

    uses_public_data: ClassVar[bool] = True

    samples: int = Field(default=500, ge=1, description="public samples scored in a round, at most")

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""


@register("bant")
class Bant(OnTrialLoss):
    """Weighs the clients whose step lowers the public loss, by a running mean of that gain (Molodtsov et al., 2026)."""

    remembers_clients: ClassVar[bool] = True

    rate: float = Field(default=0.5, gt=0, le=1, description="β, the share of this round's gain in a client's trust")
    without_gain: Literal["use_all", "stay"] = Field(
        default="use_all", description="where no step gains: weigh all by their trust, or make no step"
    )

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe, n = context.probe, updates.n
        samples = probe.at_most(self.samples, context.rng)
        # After a step of zero, so that no client is credited with the server's own momentum.
        before = probe.loss_after(torch.zeros_like(updates.row(0)), samples)
        losses = [probe.loss_after(row, samples) for row in updates.rows]
        gains = np.array([before - loss if loss < before < np.inf else 0.0 for loss in losses])
        shares, rate = (gains / gains.sum(), self.rate) if gains.any() else (np.full(n, 1 / n), _IDLE_RATE)
        keys = [f"trust/{sender}" for sender in updates.senders]
        trust = (1 - rate) * np.array([float(context.state.get(key, 1 / n)) for key in keys]) + rate * shares
        state = {**context.state, **dict(zip(keys, map(torch.tensor, trust), strict=True))}
        if not gains.any() and self.without_gain == "stay":
            return no_step(updates, replace(context, state=state))
        weights = trust * (shares > 0) / trust[shares > 0].sum()
        return Aggregate(updates.weighted_sum(weights), weights, state, {"bant.idle_share": float(not gains.any())})
