"""Molodtsov et al., "Bant: Byzantine Antidote via Trial Function and Trust Scores", AAAI 2026."""

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.data.batches import epoch_batches
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import to_numpy
from fl_core.pieces.defenses.bant import OnTrialLoss

_DAMPING = 0.05
_CUT = 0.5  # of an equal share


@register("autobant")
class AutoBant(OnTrialLoss):
    """Seeks the mix of updates with the lowest public loss, by mirror descent (Molodtsov et al., 2026).

    The default rate suits rounds of whole epochs. Single steps change the loss so little that they need a larger one.
    A weight falls by at most 5% in a batch, so no client is dropped unless the epochs hold at least 15 batches in all.
    """

    epochs: int = Field(default=5, ge=1, le=1000, description="passes over the public samples in a round")
    rate: float = Field(default=1, gt=0, le=1e12, description="γ, the step size of mirror descent")

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe = context.probe
        samples = probe.at_most(self.samples, context.rng)
        weights = best = np.full(updates.n, 1 / updates.n)
        least = np.inf
        for indices in epoch_batches(np.arange(len(samples)), probe.batch_size, self.epochs, context.rng):
            batch, parameters = samples.take(indices), probe.after(updates.weighted_sum(weights))
            if (loss := probe.network.loss(parameters, batch)) < least:
                best, least = weights, loss
            descents = context.lr * to_numpy(updates.rows @ probe.network.gradient(parameters, batch))
            if not np.isfinite(descents).all():
                break
            mirrored = weights * np.exp(self.rate * (descents - descents.max()))
            weights = (1 - _DAMPING) * weights + _DAMPING * mirrored / mirrored.sum()
        best = np.where(best < _CUT / updates.n, 0, best)
        return Aggregate(updates.weighted_sum(best), best / best.sum())
