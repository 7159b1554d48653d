"""Pillutla, Kakade and Harchaoui, "Robust Aggregation for Federated Learning", IEEE TSP 2022."""

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import norms


@register("geomed", "geometric_median")
class Geomed(Rule):
    """The point with the least sum of distances to the updates, by Weiszfeld's iteration (Pillutla et al., 2022).

    With p other than 2 the same iteration weighs each update by its inverse ℓp distance. That is a robust
    weighted mean, but not the minimiser of the sum of ℓp distances.
    """

    weighting = "Each distance counts by its samples. It holds while the attackers claim under half of them."

    p: int = Field(default=2, ge=1, le=64, description="distances are ℓp norms")
    tolerance: float = Field(default=1e-5, gt=0, description="stop at a step this small beside the median distance")
    max_iterations: int = Field(default=200, ge=1, description="stop here at the latest")

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        weights = self._euclidean(updates) if self.p == 2 else self._lp(updates)
        return Aggregate(updates.weighted_sum(weights), weights)

    def _euclidean(self, updates: Updates) -> np.ndarray:
        """Every iterate is a mix of the rows, so all the work is done on their Gram matrix."""
        finite = updates.geometry.finite
        if not finite.any():
            return np.full(updates.n, 1 / updates.n)
        # Identical rows become one point with a count, which keeps distances near that point exact.
        first = updates.twins.argmax(axis=1)
        points, counts = np.unique(first[finite], return_counts=True)
        geometry = updates.geometry.subset(points)
        mix = np.zeros(updates.n)
        own = updates.weights * updates.n if updates.weighted else np.ones(updates.n)
        masses = np.bincount(first, own)[points]
        mix[points] = self._weiszfeld(geometry.gram, np.sqrt(geometry.squared_distances), counts, masses) / masses
        return mix[first] * own

    def _weiszfeld(self, gram: np.ndarray, between: np.ndarray, counts: np.ndarray, masses: np.ndarray) -> np.ndarray:
        def lengths(mixes: np.ndarray) -> np.ndarray:
            return np.sqrt(np.maximum(((mixes @ gram) * mixes).sum(axis=-1), 0))

        corners = np.eye(len(counts))
        pulls = np.divide(masses, between, out=np.zeros_like(between), where=between > 0)
        # A row is itself the median if the unit pulls of all others cannot outweigh its mass.
        slack = (between == 0) @ masses - lengths(pulls - corners * pulls.sum(axis=1))
        if slack.max() > _ROUNDING * masses.sum():
            return corners[slack.argmax()]
        # Otherwise start one step away from the most central rows, where the iteration is defined.
        spread = np.median(np.repeat(between, counts, axis=1), axis=1)
        central = pulls[spread <= spread.min() * (1 + _ROUNDING)]
        mix = (central / central.sum(axis=1, keepdims=True)).mean(axis=0)
        for _ in range(self.max_iterations):
            distances = lengths(corners - mix)
            scale = np.median(np.repeat(distances, counts))
            if not scale:
                break
            weights = masses / np.maximum(distances, _NEAREST * scale)
            previous, mix = mix, weights / weights.sum()
            if lengths(mix - previous) <= self.tolerance * scale:
                break
        return mix

    def _lp(self, updates: Updates) -> np.ndarray:
        point = updates.median
        for _ in range(self.max_iterations):
            distances = norms(updates.rows - point, self.p)
            scale = np.median(distances)
            if not 0 < scale < np.inf:  # most rows are the point itself, or are not finite
                nearest = distances == distances.min()
                return nearest / nearest.sum()
            weights = (updates.counts if updates.weighted else 1) / np.maximum(distances, _NEAREST * scale)
            weights /= weights.sum()
            previous, point = point, updates.weighted_sum(weights)
            if norms((point - previous)[None])[0] <= self.tolerance * np.median(norms(updates.rows - point)):
                break
        return weights


_NEAREST = 1e-7  # of the median distance: no row counts as nearer, or its weight would be infinite
_ROUNDING = 1e-6
