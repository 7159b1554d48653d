"""Paired t-tests that stay valid where the data chose what is compared.

Each pair of rows has its own variance and its own common seeds. Every correction is Bonferroni's or Holm's, which
assume nothing about how the tests depend on each other.
"""

from collections.abc import Mapping, Sequence

import numpy as np

LEVEL = 0.05

Cases = Sequence[Mapping[str, float]]
"""A row's values by seed, of which more is better. A worst case has them for each of its cases, the worst first."""


class PairedTests:
    """Between all rows of a column. NaN stands for a test that lacks two common seeds with finite values."""

    def __init__(self, rows: Sequence[Cases]) -> None:
        from scipy.special import stdtr  # slow to import, and most tables need no test

        seeds = sorted({seed for row in rows for case in row for seed in case})
        self._cases = np.array([len(row) for row in rows])
        padded = ([*row, *row[:1] * (self._cases.max() - len(row))] for row in rows)
        values = np.array([[[case.get(seed, np.nan) for seed in seeds] for case in row] for row in padded])
        # Each by row, other row, and that one's case.
        self._mean, self._error, self._freedom = np.stack([_paired(row[0], values) for row in values], axis=1)
        statistic = np.divide(self._mean, self._error, out=np.zeros_like(self._mean), where=self._error != 0)
        # A worst case is the lower one only if it lies below every case of the other. It was chosen among its own.
        self._p_worse = self._cases[:, None] * stdtr(self._freedom, statistic).max(axis=2)

    def p_differs(self, row: int, other: int) -> float:
        return 2 * float(np.fmin(self._p_worse[row, other], self._p_worse[other, row]))

    def p_beaten(self, row: int, rivals: Sequence[int]) -> float:
        """Against the hypothesis that none of the rivals is better."""
        found = [p for rival in rivals if rival != row and not np.isnan(p := self._p_worse[row, rival])]
        return float(len(found) * min(found)) if found else np.nan

    def margin(self, row: int, other: int, choices: int = 1) -> float | None:
        """Half of a 95% interval of the difference, which holds whichever of `choices` pairs the data chose."""
        from scipy.special import stdtrit

        tail = LEVEL / 2 / choices / max(self._cases[row], self._cases[other])
        reaches = []
        for pair in ((row, other), (other, row)):
            highest = self._mean[pair] - stdtrit(self._freedom[pair], tail) * self._error[pair]
            reaches.append(highest.max() - self._mean[pair][0])
        return None if np.isnan(margin := np.max(reaches)) else float(margin)


def _paired(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The mean of the differences over the last axis, its standard error, and the degrees of freedom."""
    common = ~(np.isnan(ours) | np.isnan(theirs))
    count = common.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.sum(ours - theirs, axis=-1, where=common) / count
        deviation = np.sqrt(np.sum((ours - theirs - mean[..., None]) ** 2, axis=-1, where=common) / (count - 1))
    # Shares of a small test set move in steps, so a few differences are often equal by chance. That is no
    # certainty: they have at least the error of rounding two values to a step.
    if (tied := deviation < 1e-4 * abs(mean)).any():
        distinct = np.unique(theirs[np.isfinite(theirs)])
        step = min(np.diff(distinct).min(), abs(distinct).max() / 100)
        deviation[tied] = np.maximum(deviation[tied], step / np.sqrt(6))
    return np.array([mean, deviation / np.sqrt(np.where(count > 1, count, np.nan)), count - 1])


def holm(p_values: Sequence[float]) -> list[float | None]:
    """Corrected so that the chance of any false finding among them stays at the level that each is held to."""
    known = sorted((p, index) for index, p in enumerate(p_values) if not np.isnan(p))
    corrected, highest = {}, 0.0
    for rank, (p, index) in enumerate(known):
        corrected[index] = highest = max(highest, min(p * (len(known) - rank), 1.0))
    return [corrected.get(index) for index in range(len(p_values))]
