"""The same tuning for every defence: the track's learning rates, then a few changes to its options."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from fl_core.contracts.defense import Defense
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve, spec_of, split_spec
from orchestrator.audit.harms import Scoring
from orchestrator.audit.named_attacks import rounded
from orchestrator.audit.protocol import TUNING_SEED, Budget
from orchestrator.search.candidates import Candidate, Values
from orchestrator.search.engine import Script, winners

ANY_ATTACK: dict[str, Any] = {"name": "reverse", "epsilon": 10}
"""A reference reads no attacker's update, but without an attack the oracle would learn from their samples too."""

_ATTACKS = ("none", {"name": "alie", "z": 1.5}, ANY_ATTACK)
_DEFENCE = "the defence"
_WORTH_A_CHANGE = 0.01  # less is within what the seed decides
_LONE_CLIENTS = 20  # so many show which rate suits them

Chosen = dict[str, Any]


def tune_references(
    references: Mapping[str, Values], rates: Sequence[float], scoring: Scoring
) -> Script[dict[str, Chosen]]:
    """The learning rate of each."""
    contests = {
        name: [Candidate({"lr": rate}, [{**settings, "attack": ANY_ATTACK, "seed": TUNING_SEED}]) for rate in rates]
        for name, settings in references.items()
    }
    best = yield from winners(f"Tuning {' and '.join(references)}", contests, partial(_score, scoring))
    return {name: dict(winner.settings) for name, winner in best.items()}


def tune_local_only(settings: Values, rates: Sequence[float], scoring: Scoring) -> Script[Chosen]:
    """The learning rate, and then whether batches are balanced, which hurts where some classes are rare."""
    case = {**settings, "attack": ANY_ATTACK, "seed": TUNING_SEED}
    name, score = "local_only", partial(_score, scoring)

    def candidate(rate: float, balanced: bool) -> Candidate:
        return Candidate(
            {"lr": rate, "defense": {"name": name, "balanced": balanced, "most_clients": _LONE_CLIENTS}}, [case]
        )

    best = yield from winners("Tuning local_only", {name: [candidate(rate, True) for rate in rates]}, score)
    rate = best[name].settings["lr"]
    best = yield from winners("Tuning its batches", {name: [candidate(rate, True), candidate(rate, False)]}, score)
    return {"lr": rate, "defense": {"name": name, "balanced": best[name].settings["defense"]["balanced"]}}


def tune_defense(settings: Values, rates: Sequence[float], scoring: Scoring, budget: Budget) -> Script[Chosen]:
    """By the mean validation figure under a few attacks. A learning rate or an option that the user gave is kept."""
    cases = [{**settings, "attack": attack, "seed": TUNING_SEED} for attack in _ATTACKS[: budget.tuning_attacks]]
    own_rates, score = [settings["lr"]] if "lr" in settings else rates, partial(_score, scoring)
    contests = {_DEFENCE: [Candidate({"lr": rate}, cases) for rate in own_rates]}
    best = (yield from winners("Tuning the learning rate", contests, score))[_DEFENCE]
    first = best.settings
    # Nearby rates fill up, so that a defence with few options gets as many runs.
    nearby = [{"lr": rounded(first["lr"] * factor)} for factor in (1.4, 0.7, 2, 0.5) if len(own_rates) > 1]
    changes = [*_other_options(settings["defense"]), *nearby][: budget.option_trials]
    further = {_DEFENCE: [Candidate({**first, **change}, cases) for change in ({}, *changes)]}
    changed = (yield from winners("Tuning further", further, score))[_DEFENCE]
    return dict(changed.settings if score(changed) > score(best) + _WORTH_A_CHANGE else first)


def _score(scoring: Scoring, candidate: Candidate) -> float:
    return fmean(scores.accuracy for scores in map(scoring.on_validation, candidate.runs.values()) if scores)


def _other_options(spec: Any) -> list[Values]:
    """Each real-valued option that was left at its default, at a third and at three times that."""
    name, given = split_spec(spec)
    found: list[Values] = []
    for key, value in resolve(Defense, spec):
        for factor in (1 / 3, 3) if isinstance(value, float) and value and key not in given else ():
            try:
                changed = resolve(Defense, {"name": name, **given, key: rounded(value * factor)})
            except InputError:
                continue
            found.append({"defense": spec_of(changed)})
    return found
