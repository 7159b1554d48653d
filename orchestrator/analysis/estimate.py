"""A mean over seeds, with Student's 95% interval."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

Limits = tuple[float, float]
"""The least and the most that a figure can be."""
SHARE: Limits = (0.0, 1.0)
UNLIMITED: Limits = (-math.inf, math.inf)


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half of the interval's width. One seed gives none."""
    seeds: int

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation."""
        return None if self.margin is None else self.margin / margin_factor(self.seeds)

    def ends(self, limits: Limits) -> Limits:
        """Cut at the limits. The true mean lies within them, so the interval holds it as often as before."""
        if self.margin is None:
            return math.nan, math.nan
        return max(self.mean - self.margin, limits[0]), min(self.mean + self.margin, limits[1])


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


def interval_text(mean: float, margin: float | None, limits: Limits, write: Callable[[float], str]) -> str:
    """`84.5 ± 0.3`, or `28.3 [0.0, 100.0]` where a reader who adds the printed figures would pass a limit."""
    if margin is None:
        return write(mean)
    centre, reach, least, most = (float(write(value)) for value in (mean, margin, *limits))
    if reach <= min(centre - least, most - centre) + 1e-9:
        return f"{write(mean)} ± {write(margin).removeprefix('+')}"
    return f"{write(mean)} [{write(max(mean - margin, limits[0]))}, {write(min(mean + margin, limits[1]))}]"


def share_text(mean: float, margin: float | None) -> str:
    """A fraction in percent, with its interval."""
    return interval_text(mean, margin, SHARE, lambda share: f"{100 * share:.1f}")
