"""Lets the search stop a Tune trial."""

from collections.abc import Callable
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from fl_core.training.result import TrialResult
from orchestrator.runtime.driver import PROGRESS
from orchestrator.runtime.session import Session
from orchestrator.space.plan import Cell


class Stopping(FIFOScheduler):
    def __init__(self, goes_on: Callable[[Cell, TrialResult], bool], session: Session) -> None:
        super().__init__()
        self._goes_on, self._session = goes_on, session

    def __reduce__(self) -> tuple[Any, ...]:
        return FIFOScheduler, ()  # Tune pickles its arguments for a restore that never happens

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        cell = self._session.cell(trial.trial_id)
        return self.CONTINUE if self._goes_on(cell, result[PROGRESS].result) else self.STOP
