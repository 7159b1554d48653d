"""Lets the search stop a Tune trial."""

from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from orchestrator.runtime.driver import PROGRESS
from orchestrator.runtime.session import Session
from orchestrator.search.feed import SearchFeed


class Halving(FIFOScheduler):
    def __init__(self, feed: SearchFeed, session: Session) -> None:
        super().__init__()
        self._feed, self._session = feed, session

    def __reduce__(self) -> tuple[Any, ...]:
        return FIFOScheduler, ()  # Tune pickles its arguments for a restore that never happens

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        cell = self._session.cell(trial.trial_id)
        return self.CONTINUE if self._feed.goes_on(cell, result[PROGRESS].result) else self.STOP
