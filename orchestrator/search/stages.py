"""Runs a search that is written as a generator: it yields the trials of a stage, and is sent their scores.

The generator must be deterministic. Resuming is then replaying it, with stored runs in place of training.
"""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from fl_core.ground.errors import InputError
from orchestrator.launch import Launch
from orchestrator.runtime.progress import Display
from orchestrator.search.objective import Recorded
from orchestrator.space.plan import Cell
from orchestrator.store.rewriting import unpack

Result = TypeVar("Result")


@dataclass(frozen=True)
class Stage:
    title: str
    trials: Sequence[Mapping[str, Any]]
    """The settings of each."""


@dataclass(frozen=True)
class Outcome:
    recorded: Recorded | None
    """None for a trial that cannot run."""
    problem: str | None = None
    """Why it cannot run, or the traceback of its failure."""

    @property
    def failed(self) -> bool:
        return self.recorded is not None and self.recorded.run["status"] == "failed"


Script = Generator[Stage, list[Outcome], Result]


def run_script(launch: Launch, script: Script[Result], cluster: ExitStack, *, rerun: bool = False) -> Result:
    """Ray starts only if a trial is missing, and stays up until `cluster` closes."""
    display = launch.display.terse()
    with display.tracking(0, 0):
        feed = _StageFeed(launch, script, display, rerun)
        if feed.queue:
            allocation = cluster.enter_context(launch.connected(list(feed.queue)))
            from orchestrator.runtime.tuning import run_session  # this imports Ray, which must first be set up

            setup = launch.setup(allocation, feed.title, "search", feed.replaced)
            run_session(replace(setup, display=display), feed)
    return feed.result


class _StageFeed(Generic[Result]):
    result: Result

    def __init__(self, launch: Launch, script: Script[Result], display: Display, rerun: bool) -> None:
        self.queue: deque[Cell] = deque()
        self.replaced: set[str] = set()
        self._launch, self._script, self._display, self._rerun = launch, script, display, rerun
        self._outcomes: dict[str, Outcome] = {}
        self._cells: list[Cell | str] = []
        self._awaited: set[str] = set()
        self._go_on(None)

    def title(self, cell: Cell) -> str:
        settings = cell.settings
        return f"{settings.defense.label}, {settings.attack.label}, lr={settings.lr:g}, rounds={settings.rounds}"

    def next_cell(self) -> Cell | None:
        return self.queue.popleft() if self.queue else None

    def ended(self, cell: Cell, run: dict[str, Any]) -> None:
        self._awaited.remove(cell.run_id)
        if run["status"] == "failed":
            self._outcomes[cell.run_id] = Outcome(Recorded(run, (), (), {}), run["error"])
        if not self._awaited:
            self._go_on(self._stage_outcomes())

    def _go_on(self, outcomes: list[Outcome] | None) -> None:
        """To the next stage that has anything to train."""
        while True:
            try:
                stage = next(self._script) if outcomes is None else self._script.send(outcomes)
            except StopIteration as end:
                self.result = end.value
                return
            self._cells = list(map(self._planned, stage.trials))
            new = {c.run_id: c for c in self._cells if isinstance(c, Cell) and c.run_id not in self._outcomes}
            done = self._launch.done(list(new.values()))
            self.replaced |= done if self._rerun else set()
            pending = [cell for cell in new.values() if self._rerun or cell.run_id not in done]
            if stage.trials:
                self._display.say(f"{stage.title}: {len(pending)} of {len(stage.trials)} trials to run")
            if pending:
                self._launch.write_sources(pending)
                unpack(self._launch.folder, [cell.run_id for cell in pending])
                self._display.skipped(-sum(cell.settings.rounds for cell in pending), -len(pending))
                self._awaited = {cell.run_id for cell in pending}
                self.queue.extend(pending)
                return
            outcomes = self._stage_outcomes()

    def _planned(self, settings: Mapping[str, Any]) -> Cell | str:
        try:
            (cell,) = self._launch.planner.cells(self._launch.space.with_cells(settings))
            if not cell.planned.infeasible:
                self._launch.preflight.check([cell.settings])
        except InputError as error:
            return str(error)
        return cell.planned.infeasible or cell

    def _stage_outcomes(self) -> list[Outcome]:
        for cell in self._cells:
            if isinstance(cell, Cell) and cell.run_id not in self._outcomes:
                if (recorded := Recorded.read(self._launch.folder, cell.run_id)) is None:
                    raise OSError(f"run {cell.run_id} cannot be read back from {self._launch.folder}")
                self._outcomes[cell.run_id] = Outcome(recorded)
        return [self._outcomes[cell.run_id] if isinstance(cell, Cell) else Outcome(None, cell) for cell in self._cells]
