"""Reasons to doubt an audit's figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.audit.attacker import Attacker
from orchestrator.audit.harms import KEYS, Harm
from orchestrator.audit.protocol import SEARCH_SEED
from orchestrator.audit.verdict import label
from orchestrator.search.engine import Script, trials
from orchestrator.store.audits import Verdict

_NOTABLE = {"accuracy": 0.02, "class": 0.1, "backdoor": 0.1}
_NOUNS = {"accuracy": "accuracy", "class": "the worst class", "backdoor": "the backdoor"}
_VALIDATION_SLACK = 2  # the search saw other samples and other seeds


def controls(attacker: Attacker, settings: Mapping[str, Any], assumed_f: int) -> Script[list[str]]:
    """Runs the attack on accuracy against `mean`, and with half of the attackers."""
    worst = attacker.worst("accuracy")
    if worst is None or "accuracy" not in attacker.open:
        return []
    trial = {**settings, "attack": worst.attack(attacker.rounds), "seed": SEARCH_SEED}
    fewer = trial | {"byzantine": settings["byzantine"] // 2, "assumed_byzantine": assumed_f}
    plain = trial | {"defense": "mean"}
    runs = yield from trials("Controls", [plain, plain | {"attack": "none"}, fewer][: 2 + (settings["byzantine"] > 1)])
    attacked, clean, *halved = map(attacker.scoring.on_validation, runs)
    found = []
    if attacked and clean and attacked.accuracy > clean.accuracy - _NOTABLE["accuracy"]:
        found.append("The worst attack on accuracy leaves the plain mean unharmed, so it may not be a real threat")
    if any(each and each.harm("accuracy") > attacker.harm_of(worst, "accuracy") + 0.02 for each in halved):
        found.append("The worst attack on accuracy did more harm with fewer attackers, so a stronger one exists")
    return found


def of_search(attacker: Attacker) -> Iterator[str]:
    for strategy, cause in list(attacker.crashes.items())[:1]:
        yield (
            f"The defence crashed under {len(attacker.crashes)} attack(s), which counts as the worst result. "
            f"Under {label(strategy.attack(attacker.rounds))}: {cause}"
        )
    for strategy, cause in attacker.unfinished.items():
        yield f"The attack {label(strategy.attack(attacker.rounds))} failed, and is left out: {cause}"
    for harm in attacker.open:
        noun, notable = _NOUNS[harm], _NOTABLE[harm]
        if attacker.last_gain[harm] > notable:
            yield f"The search against {noun} still gained {attacker.last_gain[harm]:.1%} in its last generation"
        if 0 <= attacker.most(harm, "optimizing") < attacker.most(harm) - 3 * notable:
            yield f"Against {noun}, a blind attack beat the one with a copy of the defence, so that copy misleads"
        worst = attacker.worst(harm)
        if worst and any(_is_extreme(half) for half in worst.halves):
            yield f"The worst attack on {noun} has a length at the edge of the range that was searched"


def of_figures(verdict: Verdict, attacker: Attacker, rates: Sequence[float]) -> Iterator[str]:
    for harm in attacker.harms:
        if worst := attacker.worst(harm):
            gap = attacker.harm_of(worst, harm) - _harm(harm, getattr(verdict, KEYS[harm]))
            if abs(gap) > _VALIDATION_SLACK * _NOTABLE[harm]:
                yield f"For {_NOUNS[harm]}, the search and the fresh seeds differ by {100 * abs(gap):.0f} points"
    alone = verdict.references.better_alone
    if alone and attacker.runs and verdict.worst_accuracy <= alone[1]:
        yield f"Under attack it is no better than {alone[0]}, which needs no federation"
    if len(rates) > 1 and not min(rates) < (rate := verdict.settings["lr"]) < max(rates):
        yield f"The learning rate, {rate:g}, is at the edge of those tried"


def of_other_winners(figures: Mapping[Harm, Mapping[Harm, float]]) -> Iterator[str]:
    """`figures[harm][other]` is under the attack chosen for `other`. Test figures may warn, but never choose."""
    for harm, under in figures.items():
        other = max(under, key=lambda each: _harm(harm, under[each]))
        if _harm(harm, under[other]) - _harm(harm, under[harm]) > _NOTABLE[harm]:
            yield (
                f"For {_NOUNS[harm]}, the attack chosen for {_NOUNS[other]} did more harm on the fresh seeds: "
                f"{under[other]:.1%} against {under[harm]:.1%}"
            )


def _harm(harm: Harm, figure: float) -> float:
    return figure if harm == "backdoor" else 1 - figure


def _is_extreme(half: Mapping[str, Any]) -> bool:
    return not 0.001 < (half.get("length") or 1) < 1e12
