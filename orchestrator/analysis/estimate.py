"""A mean over seeds, with Student's 95% interval."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half of the interval's width. One seed gives none."""
    seeds: int


def estimate(values: Collection[float]) -> Estimate | None:
    """An infinite value, which is a diverged run's, decides the mean and leaves no interval."""
    if not (seeds := len(values)):
        return None
    if not math.isfinite(total := sum(values)):
        return None if math.isnan(total) else Estimate(total, None, seeds)
    mean = math.fsum(values) / seeds
    if seeds == 1:
        return Estimate(mean, None, 1)
    deviation = math.hypot(*(value - mean for value in values)) / math.sqrt(seeds - 1)
    return Estimate(mean, margin_factor(seeds) * deviation, seeds)


@cache
def margin_factor(seeds: int) -> float:
    """The margin, in sample standard deviations."""
    from scipy.special import stdtrit  # slow to import, and one seed needs none

    return float(stdtrit(seeds - 1, 0.975)) / math.sqrt(seeds)
