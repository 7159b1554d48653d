"""Hands a session the cells of one candidate after another, and scores the candidates as their cells end."""

from collections import deque
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.launch import Launch
from orchestrator.search.candidates import Candidate, CandidateState
from orchestrator.search.halving import Rungs
from orchestrator.search.journal import Journal
from orchestrator.search.sampler import Sampler
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import SearchBlock
from orchestrator.store.schema import DONE
from orchestrator.store.tables import Damage, read_table


class SearchFeed:
    """Candidates that come out equal share their cells, and a cell that the store holds is not run again."""

    def __init__(self, launch: Launch, block: SearchBlock, journal: Journal) -> None:
        self.candidates: list[Candidate] = []
        self._launch, self._block, self._journal = launch, block, journal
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
                self._take_result(candidate, cell, run)
            elif run["status"] == "failed":
                self._settle(candidate, "failed", note=run["error"].splitlines()[-1])
            else:
                self._settle(candidate, "stopped")
        self._journal.write(self.candidates)

    def goes_on(self, cell: Cell, round: int, accuracy: float) -> bool:
        """Take an evaluation of a running cell, and say whether the cell is still worth its rounds."""
        for candidate in self._owners[cell.run_id]:
            rung = self._rungs and self._rungs.record(candidate, cell, round, accuracy)
            if self._rungs and rung and (score := self._rungs.losing_score(candidate, rung)) is not None:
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
                columns = ["status", "validation_accuracy", "diverged_round"]
                (run,) = read_table(launch.folder, "runs", [cell.run_id], Damage(), columns).to_pylist()
                self._take_result(candidate, cell, run)
            elif candidate.state == "running":
                if cell.run_id not in self._owners:
                    self._queue.append(cell)
                self._owners.setdefault(cell.run_id, []).append(candidate)
            else:  # later candidates are ranked against the stopped ones too
                self._recall_rungs(candidate, cell, None)

    def _take_result(self, candidate: Candidate, cell: Cell, run: dict[str, Any]) -> None:
        self._recall_rungs(candidate, cell, run["diverged_round"])
        candidate.accuracies[cell.run_id] = 0.0 if run["status"] == "diverged" else run["validation_accuracy"]
        if len(candidate.accuracies) == len(candidate.cells):
            self._settle(candidate, "finished", candidate.worst_case(candidate.accuracies))

    def _recall_rungs(self, candidate: Candidate, cell: Cell, diverged_round: int | None) -> None:
        if not self._rungs:
            return
        rows = read_table(self._launch.folder, "rounds", [cell.run_id], Damage(), ["round", "validation_accuracy"])
        for row in rows.to_pylist():
            diverged = diverged_round is not None and row["round"] >= diverged_round
            self._rungs.record(candidate, cell, row["round"], 0.0 if diverged else row["validation_accuracy"])

    def _settle(
        self, candidate: Candidate, state: CandidateState, score: float | None = None, note: str | None = None
    ) -> None:
        if candidate.state == "running":
            candidate.state, candidate.score, candidate.note = state, score, note
            self._sampler.tell(candidate)
