"""Choosing a defence's own settings on validation data. `tune` and `audit` share it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.search.stages import Outcome, Script, Stage

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Contest:
    """Candidate settings for one defence, each to be tried in the same trials."""

    name: str
    candidates: Sequence[Values]
    trials: Sequence[Values]


@dataclass(frozen=True)
class Scored:
    settings: Values
    score: float
    """More is better."""


def ranked(
    title: str, contests: Sequence[Contest], score: Callable[[Sequence[Values], list[Outcome]], float]
) -> Script[list[list[Scored]]]:
    """For each contest, the candidates that could run, best first. A tie goes to the one listed first."""
    trials = [{**trial, **each} for contest in contests for each in contest.candidates for trial in contest.trials]
    outcomes = iter((yield Stage(title, trials)))
    rankings = []
    for contest in contests:
        tried = [(each, [next(outcomes) for _ in contest.trials]) for each in contest.candidates]
        scored = [Scored(each, score(contest.trials, own)) for each, own in tried if _ran(own)]
        if tried and not scored:
            cause = str(tried[0][1][0].problem).strip().splitlines()[-1]
            raise InputError(f"{contest.name} could not finish any trial: {cause}")
        rankings.append(sorted(scored, key=lambda each: -each.score))
    return rankings


def _ran(outcomes: list[Outcome]) -> bool:
    return any(outcome.problem is None for outcome in outcomes)
