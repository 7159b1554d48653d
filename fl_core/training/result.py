"""What a trial has recorded."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fl_core.contracts.metric import MetricInfo
from fl_core.training.detection import Detection
from fl_core.training.tally import Row


@dataclass
class TrialResult:
    """The rows of a trial, one list for each table, and the figures that sum them up."""

    planned_rounds: int
    public_samples: int
    device: str
    status: Literal["running", "completed", "diverged"] = "running"
    diverged_round: int | None = None
    seconds: float = 0.0
    train_seconds: float = 0.0
    detection: Detection = field(default_factory=Detection)
    rounds: list[Row] = field(default_factory=list)
    choices: list[Row] = field(default_factory=list)
    clients: list[Row] = field(default_factory=list)
    metrics: list[Row] = field(default_factory=list)
    metric_info: dict[str, MetricInfo] = field(default_factory=dict)
    """For each name in `metrics`."""

    @property
    def final_accuracy(self) -> float:
        return float(self.rounds[-1]["test_accuracy"])

    @property
    def tail_accuracy(self) -> float:
        """The mean test accuracy of the evaluations in the last third of the rounds."""
        return float(np.mean(self._tail()))

    def note_devices(self, names: list[str]) -> None:
        """Add devices that took part, such as a client actor's, or the one on which the trial was resumed."""
        self.device = " + ".join(sorted({*self.device.split(" + "), *names}))

    def summary(self) -> dict[str, Any]:
        """The trial's part of a row of the `runs` table."""
        last, tail = self.rounds[-1], self._tail()
        return {
            "status": self.status,
            "diverged_round": self.diverged_round,
            "final_accuracy": last["test_accuracy"],
            "tail_accuracy": self.tail_accuracy if tail else None,
            "tail_std": float(np.std(tail)) if len(tail) > 1 else None,
            "worst_class_accuracy": last["worst_class_accuracy"],
            "validation_accuracy": last["validation_accuracy"],
            **self.detection.summary(),
            "public_samples": self.public_samples,
            "seconds": self.seconds,
            "train_seconds": self.train_seconds,
            "device": self.device,
        }

    def _tail(self) -> list[float]:
        return [row["test_accuracy"] for row in self.rounds if 3 * row["round"] > 2 * self.planned_rounds]
