"""How many attackers a round's cohort holds, and whether a defence and an attack can serve it."""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, lgamma

from fl_core.contracts.attack import Attack
from fl_core.contracts.defense import Defense
from fl_core.ground.errors import Infeasible

_COVERED = 0.99  # of the rounds, by `assumed_byzantine: auto`


@dataclass(frozen=True)
class Contest:
    population: int
    cohort: int
    attackers: range
    """How many of the population attack in a round in which any do."""
    scaled: bool
    """Whether the server's f is already scaled to the cohort."""


def check_contest(defense: Defense, attack: Attack | None, contest: Contest, assumed_f: int) -> None:
    n, most, sampled = contest.cohort, max(contest.attackers, default=0), contest.cohort < contest.population
    try:
        defense.check(n, assumed_f)
        if attack and most:
            attack.check_target(defense, n, assumed_f)
    except Infeasible as error:
        if not sampled or contest.scaled or not assumed_f:
            raise
        raise Infeasible(
            f"{error}. A round holds {n} of the {contest.population} clients: assumed_byzantine = auto scales f to that"
        ) from None
    if not attack or not most:
        return
    attack.check_attackers(most)
    if n == 1:
        raise Infeasible("clients_per_round = 1 is not allowed under an attack, which needs room for an honest update")
    # Under sampling the usual round must be served. `Attack.servable` deals with the rare crowded one.
    usual = min(max(round(n * most / contest.population), 1), n - 1)
    for f in range(1, usual + 1) if sampled else range(max(contest.attackers.start, 1), most + 1):
        attack.check(n, f)


@lru_cache(maxsize=1024)
def scaled_f(defense: Defense, population: int, cohort: int, attackers: int) -> int:
    """The 99% quantile of a cohort's attackers, or the largest f below it that the defence can serve.

    It is not lowered to 0, which would leave a defence that defends nothing, so the defence refuses the cohort instead.
    """
    if cohort > population or attackers > population:
        return attackers
    f, covered = max(cohort + attackers - population, 0) - 1, 0.0
    while covered < _COVERED - 1e-9:
        f += 1
        ways = _log_comb(attackers, f) + _log_comb(population - attackers, cohort - f)
        covered += exp(ways - _log_comb(population, cohort))
    f = min(f, cohort - 1)
    return next((lower for lower in range(f, 0, -1) if _serves(defense, cohort, lower)), min(f, 1))


def _serves(defense: Defense, n: int, f: int) -> bool:
    try:
        defense.check(n, f)
    except Infeasible:
        return False
    return True


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
