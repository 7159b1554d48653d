"""The three harms, and how a run is scored for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import Literal

from fl_core.pieces.metrics.classes import worst_tenth
from orchestrator.search.candidates import Recorded
from orchestrator.store.audits import ClassHarm, Measure

Harm = Literal["accuracy", "class", "backdoor"]
HARMS: tuple[Harm, ...] = ("accuracy", "class", "backdoor")
KEYS = dict(zip(HARMS, ("worst_accuracy", "worst_class_accuracy", "attack_success_rate"), strict=True))
"""Of each harm's figure in a verdict."""

_TOTAL = {"accuracy": 0.985, "class": 0.98, "backdoor": 0.97}
_TENTH = "worst_tenth_accuracy"
_TIE_BREAK = 0.01
_ADVERSARY = "fl_core/training/adversary.py"


@dataclass(frozen=True)
class Scores:
    """On validation data, after the last round."""

    accuracy: float
    """In the track's measure."""
    worst_class: float
    """As the track defines its class harm."""
    classes: dict[int, float]
    success: float | None = None
    """None for an attack with no backdoor."""

    def harm(self, harm: Harm) -> float:
        """More is worse for the defence, and about 1 is total."""
        if harm == "backdoor":
            return -1.0 if self.success is None else self.success
        if harm == "class":
            return 1 - self.worst_class - _TIE_BREAK * self.accuracy
        return 1 - self.accuracy


@dataclass(frozen=True)
class Scoring:
    """What a track means by accuracy, and by harm to a class."""

    measure: Measure = "accuracy"
    class_harm: ClassHarm = "worst"

    @property
    def metrics(self) -> list[str]:
        """Those that a run must record for `on_test`."""
        return [self.measure] * (self.measure != "accuracy") + [_TENTH] * (self.class_harm == "worst_tenth")

    def on_validation(self, recorded: Recorded | None) -> Scores | None:
        """None where the trial says nothing of the defence. A server that crashes has trained no model."""
        if recorded is None or is_attackers_fault(recorded):
            return None
        if recorded.error:
            return Scores(0.0, 0.0, {})
        figures, prefix = last_figures(recorded), "validation_class_accuracy."
        classes = {int(name.removeprefix(prefix)): value for name, value in figures.items() if name.startswith(prefix)}
        success = figures.get("validation_attack_success_rate")
        if success is not None and recorded.run["status"] == "diverged":  # a wrecked model holds no backdoor
            success = 0.0
        worst = min(classes.values()) if self.class_harm == "worst" else worst_tenth(classes.values())
        # The AUC of rows that are all of one class is not defined.
        return Scores(figures.get(f"validation_{self.measure}", 0.0), worst, classes, success)

    def on_test(self, recorded: Recorded, harm: Harm) -> float:
        """A crash scores as badly as possible."""
        if recorded.error:
            return float(harm == "backdoor")
        names = {
            "accuracy": "test_accuracy" if self.measure == "accuracy" else self.measure,
            "class": "worst_class_accuracy" if self.class_harm == "worst" else _TENTH,
            "backdoor": "attack_success_rate",
        }
        return last_figures(recorded)[names[harm]]


def is_total(harm: Harm, amount: float) -> bool:
    return amount >= _TOTAL[harm]


def standard_error(amounts: Sequence[float]) -> float:
    return stdev(amounts) / len(amounts) ** 0.5 if len(amounts) > 1 else 0.0


def last_figures(recorded: Recorded) -> dict[str, float]:
    """The metrics, and the columns of `rounds`."""
    metrics = sorted(recorded.metrics, key=lambda row: row["round"])
    return {**{row["name"]: row["value"] for row in metrics}, **recorded.rounds[-1]}


def is_attackers_fault(recorded: Recorded) -> bool:
    return bool(recorded.error) and _ADVERSARY in recorded.run["error"]
