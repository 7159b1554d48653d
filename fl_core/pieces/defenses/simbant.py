"""Molodtsov et al., "Bant: Byzantine Antidote via Trial Function and Trust Scores", AAAI 2026."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.bant import OnTrialLoss

_TEMPERATURE = 0.05  # its authors', for rounds of whole epochs. One step moves the scores far less


@register("simbant")
class SimBant(OnTrialLoss):
    """Weighs clients by a softmax of how well their models predict the public labels (Molodtsov et al., 2026).

    No weight is ever zero, so a long enough update gets through.
    """

    needs_classes: ClassVar[bool] = True

    sharpening: float = Field(default=0.05, ge=1e-6, description="the temperature of a model's predictions")
    temperature: Annotated[float, Field(ge=1e-6)] | Literal["auto"] = Field(
        default="auto", description="that of the softmax over the scores; auto is a tenth of their range, at most 0.05"
    )

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe = context.probe
        samples = probe.at_most(self.samples, context.rng)
        scores = np.array(
            [self._score(probe.network.logits(probe.after(row), samples.x), samples.y) for row in updates.rows]
        )
        auto = np.clip(np.ptp(scores) / 10, 1e-6, _TEMPERATURE)
        weights = np.exp((scores - scores.max()) / (auto if self.temperature == "auto" else self.temperature))
        weights /= weights.sum()
        return Aggregate(updates.weighted_sum(weights), weights)

    def _score(self, logits: Tensor, labels: Tensor) -> float:
        """The mean cosine between predictions and one-hot labels. A prediction that is no number scores 0."""
        predictions = (logits / self.sharpening).softmax(dim=1)
        return float((predictions.gather(1, labels[:, None])[:, 0] / predictions.norm(dim=1)).nan_to_num_(0).mean())
