"""Cao, Fang, Liu and Gong, "FLTrust: Byzantine-robust Federated Learning via Trust Bootstrapping", NDSS 2021."""

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("fltrust")
class FlTrust(Rule):
    """Scales each update to the norm of the server's own, and weighs it by their positive cosine (Cao et al., 2021).

    Where no update agrees with the server's, the round makes no step.
    """

    uses_public_data = True

    samples: int = Field(default=100, ge=1, description="public samples behind the server's update, at most")

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        own = context.probe.update_on(context.probe.at_most(self.samples, context.rng), context.rng)
        trust = np.maximum(updates.cosines(own), 0)
        if not trust.any():
            return Aggregate(torch.zeros_like(own), trust)
        weights = trust / trust.sum()
        factors = np.divide(weights * float(own.norm()), updates.norms, out=np.zeros(updates.n), where=trust > 0)
        return Aggregate(updates.weighted_sum(factors), weights)
