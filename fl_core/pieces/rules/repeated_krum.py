"""Krum again and again on what is left, which is Bulyan's first phase, in n² log n operations."""

import numpy as np

from fl_core.material.updates import Updates
from fl_core.material.updates.ties import remoteness


def repeated_krum(updates: Updates, squared: np.ndarray, f: int, times: int) -> np.ndarray:
    """The rows in the order chosen, by their `squared` distances.

    Scores are kept up to date by subtraction, which rounds. So they only make a shortlist, which is scored afresh.
    """
    scores, chosen = _RunningScores(squared, updates.n - f - 2), []
    for _ in range(times):
        left = np.flatnonzero(scores.left)
        count = max(len(left) - f - 2, 1)
        shortlist = scores.shortlist() if count > 1 else left
        shortlist = shortlist[np.unique(updates.content_ranks[shortlist], return_index=True)[1]]  # one of each twin
        exact = np.sort(squared[np.ix_(shortlist, left)], axis=1)[:, 1 : count + 1].sum(axis=1)
        scores.correct(shortlist, exact)
        best = shortlist[exact == exact.min()]
        if len(best) > 1:  # as `Updates.ranking` does; they already stand in the order of their content
            best = best[np.lexsort(remoteness(np.sqrt(updates.geometry.squared_distances[np.ix_(best, left)])))]
        chosen.append(best[0])
        scores.remove(chosen[-1])
    return np.array(chosen)


class _RunningScores:
    """Each row's sum over its nearest neighbours. Whenever a row is removed, every other counts one fewer."""

    def __init__(self, squared: np.ndarray, count: int) -> None:
        n = len(squared)
        self.left, self._squared = np.ones(n, bool), squared
        self._nearest = squared.argsort(axis=1)
        self._places = self._nearest.argsort(axis=1)
        self._last = np.full(n, count)  # the place of the farthest that counts. The row itself takes one place
        self._sums, self._errors = np.empty(n), np.empty(n)
        self.correct(np.arange(n), np.take_along_axis(squared, self._nearest[:, : count + 1], axis=1).sum(axis=1))

    def correct(self, rows: np.ndarray, exact: np.ndarray) -> None:
        self._sums[rows], self._errors[rows] = exact, exact * (4 * len(self.left) * np.finfo(float).eps)

    @np.errstate(invalid="ignore")
    def shortlist(self) -> np.ndarray:
        """The rows that may have the least score, and those whose running sum has met an infinity."""
        (rows,) = self.left.nonzero()
        sums, errors = self._sums[rows], self._errors[rows]
        return rows[~(sums - errors > np.fmin.reduce(sums + errors))]

    @np.errstate(invalid="ignore")
    def remove(self, row: int) -> None:
        self.left[row] = False
        (rows,) = self.left.nonzero()
        beyond = self._places[rows, row] >= self._last[rows]
        self._sums[rows] -= self._squared[rows, np.where(beyond, self._nearest[rows, self._last[rows]], row)]
        moving = rows[beyond]
        while len(moving := moving[self._last[moving] > 0]):
            self._last[moving] -= 1
            moving = moving[~self.left[self._nearest[moving, self._last[moving]]]]
