"""Bao, Wu and He, "BOBA: Byzantine-Robust Federated Learning with Label Skewness", AISTATS 2024."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.material.updates.vectors import is_finite
from fl_core.pieces.defenses.arithmetic import inner_products
from fl_core.pieces.defenses.screened import Screened, no_step, require_a_sample_a_class

_ROUNDING = 1e-10  # of a squared length


@register("boba")
class Boba(Screened):
    """Projects updates on a subspace fitted to most of them, and keeps mixes of the classes (Bao et al., 2024).

    It is made for skewed labels. It wants every class in the public set, and more honest updates than classes.
    """

    needs_classes = True
    weighting = SELECTS_THEN_WEIGHS
    uses_public_data = True

    least_share: float = Field(default=-0.5, le=0, description="p_min, the least share of a class in a kept update")
    per_class: int = Field(default=10, ge=1, description="public samples of each class in a round, at most")
    fits: int = Field(default=20, ge=1, description="fits of the subspace to the updates, at most")

    def check_public(self, samples: Samples, classes: int) -> None:
        require_a_sample_a_class(self.name, samples, classes)

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        n, honest, classes = updates.n, updates.n - context.f, self._class_updates(context)
        if not is_finite(classes.flatten()):
            return no_step(updates, context)
        # Points 0 to n − 1 are the updates, and the rest are the classes'. Only their inner products are needed.
        gram = inner_products(torch.cat([updates.rows, classes]), classes.mean(dim=0))
        fit = _Subspace.through(np.arange(n, len(gram)), gram, len(classes) - 1)
        for _ in range(self.fits):
            nearest = np.sort(updates.ranking(fit.squared_distances[:n])[:honest])
            if np.array_equal(nearest, fit.points):
                break
            fit = _Subspace.through(nearest, gram, len(classes) - 1)

        # The shares nearest to equal ones that sum to 1. They are the only ones where the subspace has full rank.
        centre = fit.coordinates[n:].mean(axis=0)
        shares = (fit.coordinates[:n] - centre) @ np.linalg.pinv(fit.coordinates[n:] - centre, rcond=_ROUNDING)
        least = shares.min(axis=1) + 1 / len(classes)
        kept = updates.ranking(-least.round(9))[: max(honest, int((least >= self.least_share).sum()))]
        mix = 1 / honest + fit.axes @ (updates.weights_among(kept) @ fit.coordinates[:n])
        vector = updates.weighted_sum(np.bincount(fit.points, mix, n))
        return Aggregate(vector, updates.shares(kept), metrics={"boba.classes": len(classes)})

    def _class_updates(self, context: Context) -> torch.Tensor:
        """What a client would send that held one class only."""
        probe, rng = context.probe, context.rng
        labels = probe.samples.y.cpu().numpy()
        drawn = [rng.permutation(np.flatnonzero(labels == label))[: self.per_class] for label in np.unique(labels)]
        return torch.stack([probe.update_on(probe.samples.take(rows), rng) for rows in drawn])


@dataclass(frozen=True)
class _Subspace:
    """An affine subspace, fitted by PCA to some of the points behind a Gram matrix."""

    points: np.ndarray
    axes: np.ndarray
    """Each column makes a unit direction out of `points`."""
    coordinates: np.ndarray
    squared_distances: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray, gram: np.ndarray, rank: int) -> "_Subspace":
        with_mean = gram[:, points].mean(axis=1)
        centred = gram - with_mean - with_mean[:, None] + with_mean[points].mean()
        values, vectors = np.linalg.eigh(centred[np.ix_(points, points)])
        noise = _ROUNDING * gram.diagonal()[points].max()
        leading = np.flatnonzero(values > noise)[::-1][:rank]
        axes = vectors[:, leading] / np.sqrt(values[leading])
        coordinates = centred[:, points] @ axes
        left = centred.diagonal() - (coordinates**2).sum(axis=1)
        return cls(points, axes, coordinates, np.where(left > noise, left, 0))
