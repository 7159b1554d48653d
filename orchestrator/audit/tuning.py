"""The same tuning for every defence: the track's learning rates, then a few changes to its options."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from fl_core.contracts.defense import Defense
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve, spec_of, split_spec
from orchestrator.audit.harms import scores_of
from orchestrator.audit.named_attacks import rounded
from orchestrator.audit.protocol import TUNING_SEED, Budget
from orchestrator.search.candidates import Candidate, Values
from orchestrator.search.engine import Script, winners

_ATTACKS = ("none", {"name": "alie", "z": 1.5}, {"name": "reverse", "epsilon": 10})
DEFENCE = "the defence"

_WORTH_A_CHANGE = 0.01  # less is within what the seed decides


def tune(
    settings: Values, references: Mapping[str, Values], rates: Sequence[float], budget: Budget
) -> Script[dict[str, dict[str, Any]]]:
    """The chosen settings of `DEFENCE` and of each reference, by the mean validation accuracy under a few attacks.

    A learning rate or an option that the user has given is kept.
    """
    cases = [{**settings, "attack": attack, "seed": TUNING_SEED} for attack in _ATTACKS[: budget.tuning_attacks]]
    own_rates = [settings["lr"]] if "lr" in settings else rates
    contests = {DEFENCE: [Candidate({"lr": rate}, cases) for rate in own_rates]}
    for name, reference in references.items():
        case = {**reference, "attack": _ATTACKS[-1], "seed": TUNING_SEED}
        contests[name] = [Candidate({"lr": rate}, [case]) for rate in rates]
    best = yield from winners("Tuning the learning rate", contests, _score)
    first = best[DEFENCE].settings
    # Nearby rates fill up, so that a defence with few options gets as many runs.
    nearby = [{"lr": rounded(first["lr"] * factor)} for factor in (1.4, 0.7, 2, 0.5) if len(own_rates) > 1]
    changes = [*_other_options(settings["defense"]), *nearby][: budget.option_trials]
    further = {DEFENCE: [Candidate({**first, **change}, cases) for change in ({}, *changes)]}
    changed = yield from winners("Tuning further", further, _score)
    if _score(changed[DEFENCE]) > _score(best[DEFENCE]) + _WORTH_A_CHANGE:
        best |= changed
    return {name: dict(winner.settings) for name, winner in best.items()}


def _score(candidate: Candidate) -> float:
    return fmean(scores.accuracy for scores in map(scores_of, candidate.runs.values()) if scores)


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
