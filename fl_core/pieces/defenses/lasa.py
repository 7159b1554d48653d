"""Xu, Zhang and Hu, "Achieving Byzantine-Resilient Federated Learning via Layer-Adaptive Sparsified Model
Aggregation", WACV 2025."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import norms, to_numpy
from fl_core.pieces.defenses.arithmetic import among_largest, outlier_scores
from fl_core.pieces.defenses.screened import Screened


@register("lasa")
class Lasa(Screened):
    """Clips and sparsifies, then averages in each tensor the updates of a usual norm and sign (Xu et al., 2025)."""

    weighting = SELECTS_THEN_WEIGHS

    sparsity: float = Field(default=0.3, ge=0, lt=1, description="the share of each update's weights that is zeroed")
    norm_bound: float = Field(default=1, gt=0, description="on a norm's distance from the median, in deviations")
    sign_bound: float = Field(default=1, gt=0, description="the same for the share of positive signs")

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        rows = self._sparsified(updates.clipped(float(np.median(updates.norms))))
        vector, shares = torch.empty_like(rows[0]), np.zeros(updates.n)
        for segment in updates.layout:
            if not (tensors := rows[:, segment.slice]).numel():
                continue
            signs = tensors.sign()
            balance = to_numpy(signs.sum(dim=1)) / np.maximum(to_numpy(signs.abs_().sum(dim=1)), 1)
            usual = (outlier_scores(norms(tensors)) < self.norm_bound) & (outlier_scores(balance) < self.sign_bound)
            weights = updates.weights_among(np.flatnonzero(usual)) if usual.any() else updates.weights
            vector[segment.slice] = tensors.new_tensor(weights) @ tensors
            shares += weights * tensors.shape[1] / updates.d
        return Aggregate(vector, shares)

    def _sparsified(self, updates: Updates) -> Tensor:
        """Biases are spared. Where no tensor is a matrix, as in a plain stack, all count as weights."""
        tensors = [segment for segment in updates.layout if segment.trainable]
        weights = [segment.slice for segment in tensors if len(segment.shape) > 1] or [each.slice for each in tensors]
        rows = updates.rows.clone()
        parts = [rows[:, columns] for columns in weights]
        kept = among_largest(torch.cat(parts, dim=1), 1 - self.sparsity)
        for part, mask in zip(parts, kept.split([part.shape[1] for part in parts], dim=1), strict=True):
            part *= mask
        return rows
