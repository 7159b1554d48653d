"""A mean over seeds, with Student's 95% interval."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache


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

    @property
    def p_value(self) -> float | None:
        """Of the two-sided t-test that the true mean is 0."""
        from scipy.special import stdtr

        if self.deviation is None:
            return None
        if not self.deviation:
            return float(not self.mean)
        return 2 * float(stdtr(self.seeds - 1, -abs(self.mean) * math.sqrt(self.seeds) / self.deviation))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Corrected so that the chance of any false finding among them stays at the level that each is held to."""
    known = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected, highest = list(p_values), 0.0
    for rank, (p, index) in enumerate(known):
        corrected[index] = highest = max(highest, min(p * (len(known) - rank), 1.0))
    return corrected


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


def share_text(mean: float, margin: float | None) -> str:
    """A fraction in percent: `84.5 ± 0.3`, or `28.3 [0.0, 100.0]` where the interval is cut at 0 or 100."""
    centre = 100 * mean
    if margin is None:
        return f"{centre:.1f}"
    reach = 100 * margin
    if round(reach, 1) <= min(round(centre, 1), round(100 - round(centre, 1), 1)):
        return f"{centre:.1f} ± {reach:.1f}"
    return f"{centre:.1f} [{max(centre - reach, 0):.1f}, {min(centre + reach, 100):.1f}]"
