"""Hands a session the cells of one candidate after another, and scores the candidates as their cells end."""

from collections import deque
from typing import Any

from fl_core.ground.errors import InputError, unknown
from fl_core.training.result import TrialResult
from orchestrator.launch import Launch
from orchestrator.search.candidates import Candidate, CandidateState
from orchestrator.search.halving import Rungs
from orchestrator.search.journal import Journal
from orchestrator.search.objective import Recorded
from orchestrator.search.sampler import Sampler
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import SearchBlock
from orchestrator.store.schema import DONE

_BEFORE_GIVING_UP = 3  # candidates without the metric, whose name is then likely to be a slip


class SearchFeed:
    """Candidates that come out equal share their cells, and a cell that the store holds is not run again."""

    def __init__(self, launch: Launch, block: SearchBlock, journal: Journal) -> None:
        self.candidates: list[Candidate] = []
        self._launch, self._block, self._journal = launch, block, journal
        self.objective, self._unscored = journal.objective, 0
        self._sampler = Sampler(block)
        self._rungs = block.asha and Rungs(block.asha, block.goal)
        self._queue: deque[Cell] = deque()
        self._owners: dict[str, list[Candidate]] = {}
        """For each cell that is queued or running."""
        for entry in journal.read():
            self._admit(self._sampler.ask(entry.point), entry.score if entry.state == "stopped" else None)

    @property
    def unasked(self) -> int:
        return max(self._block.trials - len(self.candidates), 0)

    @property
    def queued(self) -> list[Cell]:
        return list(self._queue)

    def next_cell(self) -> Cell | None:
        while self._queue or self.unasked:
            if not self._queue:
                self._admit(self._sampler.ask())
                self._journal.write(self.candidates)
            elif self._wanted(cell := self._queue.popleft()):
                return cell
            else:
                del self._owners[cell.run_id]
                self._launch.display.skipped(cell.settings.rounds, cells=1)
        return None

    def ended(self, cell: Cell, run: dict[str, Any]) -> None:
        for candidate in self._owners.pop(cell.run_id):
            if run["status"] in DONE:
                self._take_result(candidate, cell)
            elif run["status"] == "failed":
                self._settle(candidate, "failed", note=run["error"].splitlines()[-1])
            else:
                self._settle(candidate, "stopped")
        self._journal.write(self.candidates)

    def goes_on(self, cell: Cell, result: TrialResult) -> bool:
        """Take the latest evaluation of a running cell, and say whether the cell is still worth its rounds."""
        round, value = result.rounds[-1]["round"], self.objective.last(Recorded.of(result))
        rungs, higher_is_better = self._rungs, self.objective.higher_is_better
        for candidate in self._owners[cell.run_id]:
            rung = rungs and rungs.record(candidate, cell, round, value)
            if rungs and rung and (score := rungs.losing_score(candidate, rung, higher_is_better)) is not None:
                self._settle(candidate, "stopped", score, f"at round {round}")
        return self._wanted(cell)

    def _wanted(self, cell: Cell) -> bool:
        return any(candidate.state == "running" for candidate in self._owners[cell.run_id])

    def _admit(self, candidate: Candidate, stopped_with: float | None = None) -> None:
        launch = self._launch
        self.candidates.append(candidate)
        try:
            cells = launch.cells_with(candidate.settings)
            if reason := next((cell.planned.infeasible for cell in cells if cell.planned.infeasible), None):
                raise InputError(reason)
            launch.preflight.check(cell.settings for cell in cells)
        except InputError as error:
            self._settle(candidate, "infeasible", note=str(error))
            return
        candidate.cells = list({cell.run_id: cell for cell in cells}.values())
        if stopped_with is not None:
            self._settle(candidate, "stopped", stopped_with)
        done = launch.done(candidate.cells)
        for cell in candidate.cells:
            if cell.run_id in done:
                self._take_result(candidate, cell)
            elif candidate.state == "running":
                if cell.run_id not in self._owners:
                    self._queue.append(cell)
                self._owners.setdefault(cell.run_id, []).append(candidate)
            elif recorded := Recorded.read(launch.folder, cell.run_id):  # later candidates are ranked against it too
                self._recall_rungs(candidate, cell, recorded)

    def _take_result(self, candidate: Candidate, cell: Cell) -> None:
        objective, recorded = self.objective, Recorded.read(self._launch.folder, cell.run_id)
        if recorded is None:
            raise OSError(f"run {cell.run_id} cannot be read back from {self._launch.folder}")
        self._recall_rungs(candidate, cell, recorded)
        candidate.values[cell.run_id] = objective.last(recorded)
        candidate.diverged |= recorded.run["status"] == "diverged"
        if len(candidate.values) < len(candidate.cells):
            return
        if (score := candidate.worst_case(candidate.values, objective.higher_is_better)) is not None:
            return self._settle(candidate, "finished", score)
        self._settle(candidate, "infeasible", note=f"none of its runs has a {objective.name}")
        self._unscored += 1
        scored = any(other.score is not None and not other.diverged for other in self.candidates)
        if not scored and self._unscored >= min(_BEFORE_GIVING_UP, self._block.trials):
            raise InputError(f"search: {unknown('metric', objective.name, {row['name'] for row in recorded.metrics})}")

    def _recall_rungs(self, candidate: Candidate, cell: Cell, recorded: Recorded) -> None:
        if not self._rungs:
            return
        values = self.objective.by_round(recorded)
        latest = values.get(0)
        for row in recorded.rounds:
            latest = values.get(row["round"], latest)
            self._rungs.record(candidate, cell, row["round"], latest)

    def _settle(
        self, candidate: Candidate, state: CandidateState, score: float | None = None, note: str | None = None
    ) -> None:
        if candidate.state == "running":
            candidate.state, candidate.score, candidate.note = state, score, note
            self._sampler.tell(candidate)
