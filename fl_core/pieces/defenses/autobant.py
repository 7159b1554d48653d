"""Molodtsov et al., "Bant: Byzantine Antidote via Trial Function and Trust Scores", AAAI 2026."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.data.batches import epoch_batches
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import to_numpy
from fl_core.pieces.defenses.bant import OnTrialLoss

_STEPS = 80  # as in the authors' scripts
_DAMPING = 0.05
_CUT = 0.5  # of an equal share
_FLOOR = 1e-6  # of an equal share: a remembered weight of 0 could never rise again


@register("autobant")
class AutoBant(OnTrialLoss):
    """Seeks the mix of updates with the lowest public loss, by mirror descent (Molodtsov et al., 2026)."""

    epochs: Annotated[int, Field(ge=1, le=1000)] | Literal["auto"] = Field(
        default="auto", description="passes over the public samples in a round; auto makes 80 steps of a batch each"
    )
    rate: float = Field(default=1, gt=0, le=1e12, description="γ, the step size of mirror descent")
    start: Literal["previous", "uniform"] = Field(
        default="previous", description="the weights that a round begins with"
    )

    @property
    def remembers_clients(self) -> bool:  # type: ignore[override]
        return self.start == "previous"

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe = context.probe
        samples = probe.at_most(self.samples, context.rng)
        # In equal shares, so that a weight means the same in another cohort.
        keys = [f"weight/{sender}" for sender in updates.senders]
        shares = np.array([float(context.state.get(key, 1)) for key in keys])
        weights = best = shares / shares.sum()
        least = np.inf
        for indices in self._batches(len(samples), probe.batch_size, context.rng):
            batch, parameters = samples.take(indices), probe.after(updates.weighted_sum(weights))
            if (loss := probe.network.loss(parameters, batch)) < least:
                best, least = weights, loss
            descents = context.lr * to_numpy(updates.rows @ probe.network.gradient(parameters, batch))
            if not np.isfinite(descents).all():
                break
            mirrored = weights * np.exp(self.rate * (descents - descents.max()))
            weights = (1 - _DAMPING) * weights + _DAMPING * mirrored / mirrored.sum()
        best = np.where(best < _CUT / updates.n, 0, best)
        remembered = zip(keys, map(torch.tensor, np.maximum(weights * shares.sum(), _FLOOR)), strict=True)
        state = {**context.state, **dict(remembered)} if self.remembers_clients else {}
        return Aggregate(updates.weighted_sum(best), best / best.sum(), state)

    def _batches(self, samples: int, size: int, rng: np.random.Generator) -> list[np.ndarray]:
        if self.epochs != "auto":
            return epoch_batches(np.arange(samples), size, self.epochs, rng)
        return [rng.permutation(samples)[:size] for _ in range(_STEPS)]
