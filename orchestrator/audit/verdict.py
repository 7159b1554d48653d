"""`audit.json`: the figures of the fresh seeds, and how they were found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from fl_core.contracts.attack import Attack
from fl_core.ground.registry import resolve
from orchestrator.analysis.estimate import estimate
from orchestrator.audit.harms import Harm, last_figures
from orchestrator.search.objective import Recorded

KEYS: dict[Harm, str] = {
    "accuracy": "worst_accuracy",
    "class": "worst_class_accuracy",
    "backdoor": "attack_success_rate",
}


def figure(runs: Sequence[Recorded], harm: Harm) -> dict[str, Any]:
    """The mean over seeds, half of its 95% interval, and each seed's value."""
    values = [_value(run, harm) for run in runs]
    found = estimate(values)
    assert found
    return asdict(found) | {"values": values}


def _value(run: Recorded, harm: Harm) -> float:
    """A crash scores as badly as possible."""
    if run.run["status"] == "failed":
        return float(harm == "backdoor")
    if harm == "backdoor":
        return last_figures(run)["attack_success_rate"]
    return float(run.rounds[-1]["test_accuracy" if harm == "accuracy" else "worst_class_accuracy"])


def timing(defense: Sequence[Recorded], oracle: Sequence[Recorded]) -> dict[str, Any]:
    """Of runs without an attack."""
    own, plain = _seconds_per_round(defense), _seconds_per_round(oracle)
    return {"seconds_per_round": {"defense": own, "oracle": plain}, "cost": own / plain if own and plain else None}


def _seconds_per_round(runs: Sequence[Recorded]) -> float | None:
    times = [run.run["train_seconds"] / run.run["rounds"] for run in runs if run.run["status"] == "completed"]
    return median(times) if times else None


def label(attack: Mapping[str, Any]) -> str:
    return resolve(Attack, attack).label
