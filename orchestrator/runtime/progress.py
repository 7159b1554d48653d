"""What the user sees while a sweep runs: a bar in a terminal, plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from fl_core.training.result import TrialResult
from orchestrator.analysis.wording import one_line

_HEARTBEAT_SECONDS = 60
_LONGEST_CAUSE = 1000


def final_figure(result: TrialResult) -> str:
    """The test accuracy, or the error of a task that has none, and a backdoor's success."""
    last, others = result.rounds[-1], {row["name"]: row["value"] for row in result.metrics}
    if last["test_accuracy"] is not None:
        figure = f"{last['test_accuracy']:.1%}"
    else:
        figure = f"rmse {others['rmse']:.4g}" if "rmse" in others else f"test loss {last['test_loss']:.4g}"
    success = others.get("attack_success_rate")
    return figure if success is None else f"{figure}, attack success {success:.1%}"


class Display:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
        self._bar: Progress | None = None
        self._terse = False

    def terse(self) -> "Display":
        """One that names only the cells that fail, for a search of hundreds."""
        display = copy(self)
        display._terse = True
        return display

    def say(self, message: str) -> None:
        self._console.print(message)
        self._spoke_at = time.monotonic()

    @contextmanager
    def tracking(self, cells: int, rounds: int) -> Iterator[None]:
        self._cells, self._ended = cells, 0
        self._rounds, self._trained = rounds, 0
        self._spoke_at = time.monotonic()
        self._first: tuple[float, int] | None = None
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        bar = Progress(*columns, console=self._console, transient=True)
        self._bar, self._task = bar if self._console.is_terminal else None, bar.add_task("starting", total=1)
        with self._bar or nullcontext():
            yield

    def trained(self, rounds: int) -> None:
        self._trained += rounds
        # The pace is taken from the first report on, since start-up is paid only once.
        self._first = self._first or (time.monotonic(), self._trained)

    def skipped(self, rounds: int, cells: int = 0) -> None:
        """Planned work that turned out not to be needed."""
        self._rounds -= rounds
        self._cells -= cells

    def ended(self, title: str, run: dict[str, Any], figure: str) -> None:
        self._ended += 1
        if self._terse and not run["error"]:
            return
        outcome = figure or run["status"]
        if run["error"]:
            outcome = f"failed: {one_line(run['error'].splitlines()[-1][:_LONGEST_CAUSE])}"
        left = f" ({self._time_left()})" if self._ended < self._cells and not self._bar else ""
        self.say(f"[{self._ended}/{self._cells}] {title}: {outcome}{left}")

    def refresh(self, running: int) -> None:
        state = f"{running} reporting, {self._time_left()}" if running or self._first else "starting"
        line = f"{self._ended}/{self._cells} cells, {state}"
        if self._bar:
            self._bar.update(self._task, completed=self._trained / max(self._rounds, 1), description=line)
        elif time.monotonic() - self._spoke_at > _HEARTBEAT_SECONDS:
            self.say(line)

    def _time_left(self) -> str:
        if self._first is None or self._trained == self._first[1]:
            return "estimating the time left"
        pace = (time.monotonic() - self._first[0]) / (self._trained - self._first[1])
        seconds = round(pace * max(self._rounds - self._trained, 0))
        return f"about {seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02} left"
