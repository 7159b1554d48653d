"""Rules that look along the updates' direction of greatest variance."""

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("caf")
class Caf(Rule):
    """Lowers the weights of updates that stand out along the top eigenvector, again and again, and keeps the
    weighted mean with the least top eigenvalue (Allouah, Guerraoui and Stephan, 2025)."""

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        geometry = updates.geometry
        weights = geometry.finite.astype(float)
        best, least = np.full(updates.n, 1 / updates.n), np.inf
        while weights.any():
            active = np.flatnonzero(weights)
            variance, scores = _top_component(geometry.subset(active).gram, weights[active] / weights.sum())
            if variance < least:
                best, least = weights / weights.sum(), variance
            if not scores.max():
                break
            weights[active] *= 1 - scores / scores.max()
            if weights.sum() <= updates.n - 2 * context.f:
                break
        return Aggregate(updates.weighted_sum(best), best)


@register("dnc")
class DivideAndConquer(Rule):
    """Drops the updates that stand out most along the top singular vector of a random set of coordinates
    (Shejwalkar and Houmansadr, 2021)."""

    weighting = SELECTS_THEN_WEIGHS

    coordinates: int = Field(default=10_000, ge=1, description="b, the coordinates looked at")
    iterations: int = Field(default=1, ge=1, le=MOST_STEPS, description="sets of coordinates; an update must pass all")
    filtering: float = Field(default=1, gt=0, description="c: each set drops c·f updates")

    def check_rows(self, n: int, f: int) -> None:
        super().check_rows(n, f)
        self.require(self.iterations * self._dropped(f) < n, "iterations × filtering × f < n", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        kept = np.ones(updates.n, dtype=bool)
        finite = np.flatnonzero(np.isfinite(updates.norms))
        for _ in range(self.iterations):
            sample = updates
            if self.coordinates < updates.d:
                columns = np.sort(context.rng.choice(updates.d, self.coordinates, replace=False))
                sample = Updates(updates.rows[:, columns])
            scores = np.full(updates.n, np.inf)
            if len(finite):
                _, scores[finite] = _top_component(
                    sample.geometry.subset(finite).gram, np.full(len(finite), 1 / len(finite))
                )
            kept[updates.ranking(scores)[updates.n - self._dropped(context.f) :]] = False
        return mean_of(updates, np.flatnonzero(kept))

    def _dropped(self, f: int) -> int:
        return round(self.filtering * f)


def _top_component(gram: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The weighted covariance's top eigenvalue, and each row's squared projection on its eigenvector."""
    centring = np.eye(len(weights)) - weights
    centred, roots = centring @ gram @ centring.T, np.sqrt(weights)
    values, vectors = np.linalg.eigh(centred * np.outer(roots, roots))
    if values[-1] <= 0:
        return 0.0, np.zeros(len(weights))
    return float(values[-1]), (centred @ (roots * vectors[:, -1]) / np.sqrt(values[-1])) ** 2
