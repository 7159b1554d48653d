"""The main process's side of running cells: which goes next, and what becomes of its reports."""

from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import ray

from fl_core.ground.plugins import Plugin
from fl_core.ground.registry import spec_of
from fl_core.training.result import TrialResult
from orchestrator.runtime.allocation import Allocation
from orchestrator.runtime.driver import TrialProgress
from orchestrator.runtime.failures import cause_in
from orchestrator.runtime.mailbox import Assignment, SharedData
from orchestrator.runtime.progress import Display, final_figure
from orchestrator.runtime.records import Records
from orchestrator.runtime.tensorboard_log import TensorBoardLog
from orchestrator.runtime.worker_output import WorkerOutput
from orchestrator.space.identity import code_sources
from orchestrator.space.interactive import pickled_pieces
from orchestrator.space.plan import Cell
from orchestrator.space.preflight import Preflight, data_key
from orchestrator.space.resources import Resources

MAX_LOSSES = 3
"""How often in a row a cell may lose a process without reaching a new checkpoint."""


class Feed(Protocol):
    """A source of cells, which may depend on the results so far."""

    def next_cell(self) -> Cell | None:
        """None if there is nothing to start now. With nothing running, that ends the session."""

    def ended(self, cell: Cell, run: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Setup:
    resources: Resources
    plugins: list[Plugin]
    preflight: Preflight
    allocation: Allocation
    records: Records
    display: Display
    title: Callable[[Cell], str]
    reuse_actors: bool
    stepwise: bool = False
    headline: Callable[[TrialResult], str] = final_figure
    """What to show when a cell completes."""


@dataclass
class _Attempt:
    cell: Cell
    losses: int = 0
    round: int = 0


class Session:
    def __init__(self, setup: Setup, feed: Feed, mailbox: Any, scratch: Path) -> None:
        self.setup = setup
        self.failed: list[str] = []
        self.output = WorkerOutput(setup.display.say)
        self._feed, self._mailbox, self._scratch = feed, mailbox, scratch
        self._waiting: deque[_Attempt] = deque()
        self._live: dict[str, tuple[_Attempt, TensorBoardLog]] = {}
        self._shared_data: dict[Hashable, SharedData] = {}
        self._model_files: dict[Hashable, ray.ObjectRef] = {}

    @property
    def idle(self) -> bool:
        return not self._live and not self._waiting

    @property
    def reporting(self) -> int:
        """How many trials have got as far as training."""
        return sum(attempt.round > 0 for attempt, _ in self._live.values())

    def cell(self, key: str) -> Cell:
        return self._live[key][0].cell

    def start_next(self, key: str) -> Cell | None:
        """Leave the next cell's assignment at the mailbox under `key`, if there is a cell and room for it."""
        setup = self.setup
        if not self._waiting and (cell := self._feed.next_cell()):
            self._waiting.append(_Attempt(cell))
        if not self._waiting or len(self._live) >= setup.allocation.concurrency(self._waiting[0].cell.settings):
            return None
        attempt = self._waiting.popleft()
        cell = attempt.cell
        content, round = setup.records.load_checkpoint(cell) or (None, 0)
        if round:
            setup.display.say(f"{setup.title(cell)}: going on from its checkpoint at round {round}")
        setup.display.skipped(round - attempt.round)
        attempt.round = round
        ray.get(self._mailbox.leave.remote(key, self._assignment(cell, content)))
        self._live[key] = attempt, TensorBoardLog(setup.records.folder, self._scratch, setup.title(cell), cell.run_id)
        return cell

    def reported(self, key: str, report: TrialProgress, *, done: bool) -> None:
        attempt, log = self._live[key]
        if report.rounds:
            reached = (report.result and report.result.diverged_round) or report.rounds[-1]["round"]
            self.setup.display.trained(reached - attempt.round)
            attempt.round = reached
        if done:  # first, so that a fault in writing the curves cannot cost the result
            self._end(attempt, report)
        elif report.checkpoint:
            self.setup.records.save_checkpoint(attempt.cell, report.checkpoint)
            attempt.losses = 0
        log.add(report)
        if done:
            self._release(key)

    def lost(self, key: str, account: str) -> None:
        """`account` is Ray's."""
        if key not in self._live:  # its result was already stored
            return
        attempt, cause = self._release(key), self.output.crash_in(account) or cause_in(account)
        if hang := ray.get(self._mailbox.hang.remote(key)):  # it would hang again
            return self._end(attempt, TrialProgress(error=hang))
        attempt.losses += 1
        if attempt.losses < MAX_LOSSES:
            self.setup.display.say(f"{self.setup.title(attempt.cell)}: lost a process, trying again ({cause})")
            self._waiting.appendleft(attempt)
        else:
            self._end(
                attempt, TrialProgress(error=f"lost a process {MAX_LOSSES} times in a row; the last time: {cause}")
            )

    def close(self) -> None:
        """Let go of the trials that an interrupt or a fault has cut short."""
        for _, log in self._live.values():
            with suppress(OSError):  # it must not hide that fault
                log.close()
        with suppress(OSError):
            self.output.save(self.setup.records.folder)

    def _end(self, attempt: _Attempt, report: TrialProgress) -> None:
        setup, cell = self.setup, attempt.cell
        run = setup.records.save_run(cell, report)
        if run["status"] == "failed":
            self.failed.append(cell.run_id)
        setup.display.skipped(cell.settings.rounds - attempt.round)
        figure = setup.headline(report.result) if report.result and run["status"] == "completed" else ""
        setup.display.ended(setup.title(cell), run, figure)
        self._feed.ended(cell, run)

    def _release(self, key: str) -> _Attempt:
        attempt, log = self._live.pop(key)
        log.close()
        self._mailbox.discard.remote(key)
        return attempt

    def _assignment(self, cell: Cell, checkpoint: bytes | None) -> Assignment:
        setup, settings = self.setup, cell.settings
        if data_key(settings) not in self._shared_data:
            self._shared_data[data_key(settings)] = SharedData.put(setup.preflight.data(settings))
        if settings.model not in self._model_files:
            self._model_files[settings.model] = ray.put(setup.preflight.model_files(settings))
        placement = setup.allocation.placement(settings.clients)
        actors = zip(placement.groups, placement.actors, strict=True)
        return Assignment(
            title=setup.title(cell),
            settings=spec_of(settings),
            code_sources=code_sources(settings),
            plugins=setup.plugins,
            data=self._shared_data[data_key(settings)],
            model_files=self._model_files[settings.model],
            checkpoint=None if checkpoint is None else ray.put(checkpoint),
            actors=tuple((clients, bundle.cpus, bundle.gpus) for clients, bundle in actors),
            name_actors=not setup.reuse_actors,
            checkpoint_seconds=setup.resources.checkpoint_seconds,
            client_timeout=setup.resources.client_timeout,
            stepwise=setup.stepwise,
            keep_model=setup.records.keep_models,
            pickled_pieces=pickled_pieces(settings),
            trial_timeout=setup.resources.trial_timeout,
        )
