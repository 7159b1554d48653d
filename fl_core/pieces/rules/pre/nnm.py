"""Allouah et al., "Fixing by Mixing", AISTATS 2023."""

import numpy as np

from fl_core.contracts.defense import Context, Pre
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("nnm")
class NearestNeighbourMixing(Pre):
    """Each update becomes the mean of its n − f nearest, itself included (Allouah et al., 2023)."""

    weighting = "The neighbours are averaged by their samples, and each row keeps its own."

    def rows_left(self, n: int, f: int) -> int:
        if f >= n:
            raise Infeasible(f"nnm needs n > f, but n = {n} and f = {f}")
        return n

    def transform(self, updates: Updates, context: Context) -> Updates:
        count = updates.n - context.f
        order = updates.ranking(np.zeros(updates.n))  # by content, so that ties do not fall by slot
        nearest = order[np.argsort(updates.geometry.squared_distances[:, order], axis=1, kind="stable")[:, :count]]
        groups = np.zeros((updates.n, updates.n), dtype=bool)
        np.put_along_axis(groups, nearest, True, axis=1)
        return updates.averaged(groups, in_place=True)
