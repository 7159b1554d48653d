"""What a trial has recorded."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from torch import nn

from fl_core.contracts.metric import MetricInfo
from fl_core.ground.errors import InputError
from fl_core.training.client_rows import ClientRows
from fl_core.training.detection import Detection
from fl_core.training.tally import Row


@dataclass
class TrialResult:
    """The rows of a trial, one list for each table, and the figures that sum them up."""

    planned_rounds: int
    """The setting `rounds`."""
    public_samples: int
    """The size of the public set."""
    device: str
    """Where it ran."""
    status: Literal["running", "completed", "diverged"] = "running"
    """A run has diverged once its parameters or its loss are not finite."""
    diverged_round: int | None = None
    """When that happened."""
    seconds: float = 0.0
    """With the set-up and the evaluations."""
    train_seconds: float = 0.0
    """In the rounds alone."""
    detection: Detection = field(default_factory=Detection)
    rounds: list[Row] = field(default_factory=list)
    """A row for each evaluation, with `test_accuracy` and `test_loss`."""
    choices: list[Row] = field(default_factory=list)
    """The strategies of players that draw."""
    client_rows: ClientRows = field(default_factory=ClientRows, repr=False)
    metrics: list[Row] = field(default_factory=list)
    """Rows of `round`, `name` and `value`."""
    metric_info: dict[str, MetricInfo] = field(default_factory=dict)
    """For each name in `metrics`."""

    @property
    def clients(self) -> list[Row]:
        """At each evaluation, a row for each client that was drawn since the one before."""
        return self.client_rows.rows()

    @property
    def final_accuracy(self) -> float:
        """NaN under a task that has no accuracy."""
        accuracy = self.rounds[-1]["test_accuracy"]
        return math.nan if accuracy is None else float(accuracy)

    @property
    def tail_accuracy(self) -> float:
        """The mean test accuracy of the evaluations in the last third of the rounds."""
        return float(np.mean(tail)) if (tail := self._tail()) else math.nan

    def history(self, name: str) -> dict[int, float]:
        """A metric's values, by round."""
        return {row["round"]: row["value"] for row in self.metrics if row["name"] == name}

    def model(self) -> nn.Module:
        """The trained module, in evaluation mode. It takes inputs as the data set gives them, so standardised."""
        if "_build_model" not in vars(self):
            raise InputError(
                "this result holds no model: only the one that run_trial returns does, and pickling drops it"
            )
        return vars(self)["_build_model"]()

    def keep_model(self, build: Callable[[], nn.Module]) -> None:
        """Outside the fields, which are compared and stored."""
        vars(self)["_build_model"] = build

    def __getstate__(self) -> dict[str, Any]:
        """A user's module need not be picklable."""
        return {key: value for key, value in vars(self).items() if key != "_build_model"}

    def add_metric(self, round: int, name: str, value: float, info: MetricInfo) -> None:
        self.metrics.append({"round": round, "name": name, "value": value})
        self.metric_info[name] = info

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
        tail = (row["test_accuracy"] for row in self.rounds if 3 * row["round"] > 2 * self.planned_rounds)
        return [accuracy for accuracy in tail if accuracy is not None]
