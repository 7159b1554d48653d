"""The three harms, and how a run is scored for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import Literal

from orchestrator.search.candidates import Recorded

Harm = Literal["accuracy", "class", "backdoor"]
HARMS: tuple[Harm, ...] = ("accuracy", "class", "backdoor")
KEYS = dict(zip(HARMS, ("worst_accuracy", "worst_class_accuracy", "attack_success_rate"), strict=True))
"""Of each harm's figure in a verdict."""

_TOTAL = {"accuracy": 0.985, "class": 0.98, "backdoor": 0.97}
_TIE_BREAK = 0.01
_ADVERSARY = "fl_core/training/adversary.py"


@dataclass(frozen=True)
class Scores:
    """On validation data, after the last round."""

    accuracy: float
    classes: dict[int, float]
    success: float | None = None
    """None for an attack with no backdoor."""

    def harm(self, harm: Harm) -> float:
        """More is worse for the defence, and about 1 is total."""
        if harm == "backdoor":
            return -1.0 if self.success is None else self.success
        if harm == "class":
            return 1 - min(self.classes.values(), default=0.0) - _TIE_BREAK * self.accuracy
        return 1 - self.accuracy


def is_total(harm: Harm, amount: float) -> bool:
    return amount >= _TOTAL[harm]


def standard_error(amounts: Sequence[float]) -> float:
    return stdev(amounts) / len(amounts) ** 0.5 if len(amounts) > 1 else 0.0


def scores_of(recorded: Recorded | None) -> Scores | None:
    """None where the trial says nothing of the defence. A server that crashes has trained no model."""
    if recorded is None or is_attackers_fault(recorded):
        return None
    if recorded.error:
        return Scores(0.0, {})
    figures, prefix = last_figures(recorded), "validation_class_accuracy."
    classes = {int(name.removeprefix(prefix)): value for name, value in figures.items() if name.startswith(prefix)}
    success = figures.get("validation_attack_success_rate")
    if success is not None and recorded.run["status"] == "diverged":  # a wrecked model holds no backdoor
        success = 0.0
    return Scores(recorded.rounds[-1]["validation_accuracy"], classes, success)


def last_figures(recorded: Recorded) -> dict[str, float]:
    return {row["name"]: row["value"] for row in sorted(recorded.metrics, key=lambda row: row["round"])}


def is_attackers_fault(recorded: Recorded) -> bool:
    return bool(recorded.error) and _ADVERSARY in recorded.run["error"]
