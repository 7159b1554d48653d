"""The same tuning for every defence: the track's learning rates, then a few changes to its options."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from statistics import fmean
from typing import Any

from fl_core.contracts.defense import Defense
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve, spec_of, split_spec
from orchestrator.audit.harms import scores_of
from orchestrator.audit.named_attacks import rounded
from orchestrator.audit.protocol import TUNING_SEED, Budget
from orchestrator.search.choosing import Contest, Values, ranked
from orchestrator.search.stages import Outcome, Script

_ATTACKS = ("none", {"name": "alie", "z": 1.5}, {"name": "reverse", "epsilon": 10})
_WORTH_A_CHANGE = 0.01  # less is within what the seed decides


def tune(
    settings: Mapping[str, Any], references: Mapping[str, Values], rates: Sequence[float], budget: Budget
) -> Script[dict[str, dict[str, Any]]]:
    """The chosen settings of `defense` and of each reference, by the mean validation accuracy under a few attacks.

    A learning rate or an option that the user has given is kept.
    """
    trials = [{**settings, "attack": attack, "seed": TUNING_SEED} for attack in _ATTACKS[: budget.tuning_attacks]]
    ladder = [{"lr": rate} for rate in rates]
    own = [{"lr": settings["lr"]}] if "lr" in settings else ladder
    contests = [Contest("the defence", own, trials)]
    common = {"attack": _ATTACKS[-1], "seed": TUNING_SEED}
    contests += [Contest(name, ladder, [{**each, **common}]) for name, each in references.items()]
    rankings = yield from ranked("Tuning the learning rate", contests, _score)
    best = rankings[0][0]
    changes = chain(_other_options(settings["defense"]), _nearby_rates(best.settings["lr"], own))
    candidates = [{**best.settings, **change} for change in islice(changes, budget.option_trials)]
    (options,) = yield from ranked(
        "Tuning further", [Contest("the defence", [best.settings, *candidates], trials)], _score
    )
    chosen = options[0] if options[0].score > best.score + _WORTH_A_CHANGE else best
    others = {contest.name: dict(ranking[0].settings) for contest, ranking in zip(contests, rankings, strict=True)}
    return {"defense": dict(chosen.settings)} | {name: others[name] for name in references}


def _score(trials: Sequence[Values], outcomes: list[Outcome]) -> float:
    return fmean(scores.accuracy for scores in map(scores_of, outcomes) if scores)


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


def _nearby_rates(rate: float, tried: Sequence[Values]) -> list[Values]:
    """So that a defence with few options gets as many runs."""
    return [{"lr": rounded(rate * factor)} for factor in (1.4, 0.7, 2, 0.5)] if len(tried) > 1 else []
