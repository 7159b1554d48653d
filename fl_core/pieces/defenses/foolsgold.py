"""Fung, Yoon and Beschastnikh, "The Limitations of Federated Learning in Sybil Settings", RAID 2020."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.arithmetic import cosines, trainable
from fl_core.pieces.defenses.screened import Screened, no_step


@register("foolsgold")
class FoolsGold(Screened):
    """Weighs down clients whose sums of past updates point the same way (Fung et al., 2020).

    It needs honest clients whose data differs, and at least two attackers. It does not bound an update's size.
    """

    remembers_clients = True
    weighting = "Each client's trust is multiplied by its samples."

    confidence: float = Field(default=1, gt=0, description="κ, which multiplies the logit of a client's trust")
    step: Literal["mean", "sum"] = Field(
        default="mean", description="divide by the total trust, or step up to n times as far, as the authors do"
    )

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        keys = [f"sum/{sender}" for sender in updates.senders]
        sums = {key: row + context.state.get(key, 0) for key, row in zip(keys, trainable(updates), strict=True)}
        state = {**context.state, **sums}
        trust = self._trust(cosines(torch.stack(list(sums.values())))) * updates.weights * updates.n
        if not trust.any():
            return no_step(updates, replace(context, state=state))
        weights = trust / trust.sum()
        return Aggregate(updates.weighted_sum(weights if self.step == "mean" else trust), weights, state)

    def _trust(self, similarity: np.ndarray) -> np.ndarray:
        np.fill_diagonal(similarity, 0)
        nearest = similarity.max(axis=1)
        # A client is pardoned for resembling one that resembles a third even more.
        pardon = np.divide.outer(nearest, np.where(nearest > 0, nearest, 1)).clip(max=1)
        trust = (1 - (similarity * pardon).max(axis=1)).round(12).clip(0, 1)  # equal sums get exactly 0
        if not trust.any():
            return trust
        trust = np.minimum(trust / trust.max(), 0.99)
        with np.errstate(divide="ignore"):
            return (self.confidence * (np.log(trust / (1 - trust)) + 0.5)).clip(0, 1)
