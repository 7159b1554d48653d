"""Kritharakis, Makris, Jakovetic and Tserpes, "FedGreed: A Byzantine-Robust Loss-Based Aggregation Method for
Federated Learning", FLTA 2025."""

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.screened import Screened


@register("fedgreed")
class FedGreed(Screened):
    """Averages the best 1, 2, 3, … updates by public loss, until that loss rises (Kritharakis et al., 2025)."""

    weighting = SELECTS_THEN_WEIGHS
    uses_public_data = True

    samples: int = Field(default=500, ge=1, description="public samples scored in a round, at most")

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        samples = context.probe.at_most(self.samples, context.rng)
        losses = np.array([context.probe.loss_after(row, samples) for row in updates.rows])
        order = updates.ranking(losses)
        best, least = mean_of(updates, order[:1]), losses[order[0]]
        for count in range(2, updates.n + 1):
            if updates.twins[order[0], order[:count]].all():  # copies leave the mean as it is, but for rounding
                continue
            wider = mean_of(updates, order[:count])
            if (loss := context.probe.loss_after(wider.vector, samples)) > least:
                break
            best, least = wider, loss
        return best
