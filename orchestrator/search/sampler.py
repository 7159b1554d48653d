"""Optuna's TPE, behind ask and tell."""

from math import prod
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from orchestrator.space.search_block import Range, SearchBlock
from orchestrator.store.searches import StoredCandidate

_RANDOM_AT_FIRST = 10


class Sampler:
    def __init__(self, block: SearchBlock) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._block = block
        self._distributions = {key: _distribution(values) for key, values in block.over.items()}
        self._study = optuna.create_study(direction=block.goal)
        self._trials: dict[StoredCandidate, optuna.Trial] = {}

    def ask(self, point: dict[str, Any] | None = None) -> StoredCandidate:
        """A new candidate, or the one at `point` of an earlier run."""
        # A seed for each candidate, or a resumed search would draw the first ones again.
        seed = (self._block.sampler_seed * 1_000_003 + len(self._trials)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_AT_FIRST)
        if point is not None:
            self._study.enqueue_trial(point)
        trial = self._study.ask(self._distributions)
        if point is None and (untried := self._instead_of(trial.params, seed)):
            self._study.tell(trial, state=TrialState.FAIL)
            return self.ask(untried)
        settings = {key: _setting(values, trial.params[key]) for key, values in self._block.over.items()}
        candidate = StoredCandidate(trial.params, settings)
        self._trials[candidate] = trial
        return candidate

    def _instead_of(self, point: dict[str, Any], seed: int) -> dict[str, int] | None:
        """Among lists of choices TPE soon repeats itself, which would spend the budget and leave choices untried."""
        sizes = {key: len(values) for key, values in self._block.over.items() if isinstance(values, list)}
        tried = {frozenset(candidate.point.items()) for candidate in self._trials}
        if len(sizes) < len(point) or frozenset(point.items()) not in tried or len(tried) == prod(sizes.values()):
            return None
        rng = Random(seed)
        while frozenset(point.items()) in tried:
            point = {key: rng.randrange(size) for key, size in sizes.items()}
        return point

    def tell(self, candidate: StoredCandidate) -> None:
        trial = self._trials[candidate]
        if candidate.state == "finished":
            self._study.tell(trial, candidate.score)
            return
        if candidate.score is not None:
            trial.report(candidate.score, step=0)
        # TPE ranks pruned trials below the finished ones, and learns nothing from failed ones.
        self._study.tell(trial, state=TrialState.FAIL if candidate.state == "failed" else TrialState.PRUNED)


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(list(range(len(values))))
    if values.integer:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _setting(values: Range | list[Any], drawn: Any) -> Any:
    if isinstance(values, list):
        return values[drawn]
    return drawn if values.integer else _short(drawn, values)


def _short(drawn: float, values: Range) -> float:
    """With as few digits as keep it within a thousandth of the range, for labels that people can read."""
    tolerance = 1e-3 * (min(drawn, values.high - values.low) if values.log else values.high - values.low)
    rounded = (float(f"{drawn:.{digits}g}") for digits in range(3, 18))
    return next(x for x in rounded if abs(x - drawn) <= tolerance and values.low <= x <= values.high)
