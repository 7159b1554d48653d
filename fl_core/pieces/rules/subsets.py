"""Rules that try every subset of n − f updates."""

from abc import abstractmethod
from functools import lru_cache
from itertools import combinations
from math import comb
from typing import ClassVar

import numpy as np

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


class _SubsetRule(Rule):
    weighting = SELECTS_THEN_WEIGHS
    max_subsets: ClassVar[int]

    @abstractmethod
    def best(self, squared_distances: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        """One of `subsets`, which are masks."""

    def check_rows(self, n: int, f: int) -> None:
        super().check_rows(n, f)
        count = comb(n, f)
        shown = f"{count:,}" if count < 10**15 else "over 10^15"
        self.require(count <= self.max_subsets, f"at most {self.max_subsets:,} subsets, not {shown}", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        order = updates.ranking(np.zeros(updates.n))  # by content, so that ties do not fall by slot
        squared = updates.geometry.subset(order).squared_distances
        return mean_of(updates, order[self.best(squared, _masks(updates.n, context.f))])


@register("brute_force", "mda")
class BruteForce(_SubsetRule):
    """The mean of the n − f updates with the least diameter (El Mhamdi et al., 2018); up to 200,000 subsets."""

    max_subsets = 200_000

    def best(self, squared_distances: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        # From the longest distance down, drop the subsets that hold it unless all of them do.
        firsts, seconds = np.triu_indices(len(squared_distances), 1)
        for pair in np.argsort(-squared_distances[firsts, seconds], kind="stable"):
            if len(subsets) == 1:
                break
            without = ~(subsets[:, firsts[pair]] & subsets[:, seconds[pair]])
            if without.any():
                subsets = subsets[without]
        return subsets[0]


@register("smea")
class Smea(_SubsetRule):
    """The mean of the n − f updates whose covariance has the least top eigenvalue (Allouah et al., 2023); up to
    20,000 subsets."""

    max_subsets = 20_000

    def best(self, squared_distances: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        capped = np.minimum(squared_distances, 1e200, dtype=np.float64)
        tops = []
        for chunk in np.array_split(subsets, len(subsets) // 256 + 1):
            members = np.nonzero(chunk)[1].reshape(len(chunk), -1)
            within = capped[members[:, :, None], members[:, None, :]]
            # Double centring turns distances into the Gram matrix about each subset's own mean.
            within = within - within.mean(axis=1, keepdims=True)
            tops.append(np.linalg.eigvalsh(within.mean(axis=2, keepdims=True) - within)[:, -1])
        return subsets[np.argmin(np.concatenate(tops))]


@lru_cache(maxsize=8)
def _masks(n: int, f: int) -> np.ndarray:
    left_out = np.array(list(combinations(range(n), f))[::-1], dtype=int).reshape(comb(n, f), f)
    masks = np.ones((len(left_out), n), dtype=bool)
    np.put_along_axis(masks, left_out, False, axis=1)
    return masks
