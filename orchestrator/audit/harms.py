"""The three harms, and how a run is scored for each."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.search.objective import Recorded
from orchestrator.search.stages import Outcome

Harm = Literal["accuracy", "class", "backdoor"]
HARMS: tuple[Harm, ...] = ("accuracy", "class", "backdoor")

_TOTAL = {"accuracy": 0.985, "class": 0.98, "backdoor": 0.97}
_TIE_BREAK = 0.01


@dataclass(frozen=True)
class Scores:
    """On validation data, after the last round."""

    accuracy: float
    classes: dict[int, float]
    success: float | None = None
    """None for an attack with no backdoor."""
    crash: str | None = None

    @property
    def worst_class(self) -> float:
        return min(self.classes.values(), default=0.0)

    def harm(self, harm: Harm) -> float:
        """More is worse for the defence, and about 1 is total."""
        if harm == "backdoor":
            return -1.0 if self.success is None else self.success
        return 1 - self.accuracy if harm == "accuracy" else 1 - self.worst_class - _TIE_BREAK * self.accuracy


def is_total(harm: Harm, amount: float) -> bool:
    return amount >= _TOTAL[harm]


def scores_of(outcome: Outcome) -> Scores | None:
    """None where the trial says nothing of the defence. A server that crashes has trained no model."""
    if (recorded := outcome.recorded) is None or is_attackers_fault(outcome):
        return None
    if outcome.failed:
        return Scores(0.0, {}, crash=last_line(outcome))
    figures, prefix = last_figures(recorded), "validation_class_accuracy."
    classes = {int(name.removeprefix(prefix)): value for name, value in figures.items() if name.startswith(prefix)}
    success = figures.get("validation_attack_success_rate")
    if success is not None and recorded.run["status"] == "diverged":  # a wrecked model holds no backdoor
        success = 0.0
    return Scores(recorded.rounds[-1]["validation_accuracy"], classes, success)


def last_figures(recorded: Recorded) -> dict[str, float]:
    return {row["name"]: row["value"] for row in sorted(recorded.metrics, key=lambda row: row["round"])}


def is_attackers_fault(outcome: Outcome) -> bool:
    return outcome.failed and "adversary.py" in str(outcome.problem)


def last_line(outcome: Outcome) -> str:
    return str(outcome.problem).strip().splitlines()[-1]
