"""`tailorbench search` on the engine: a new candidate whenever there is room, with a journal to go on from."""

import hashlib
import json
from contextlib import suppress

from fl_core.ground.errors import InputError, unknown
from fl_core.training.result import TrialResult
from orchestrator.launch import Launch
from orchestrator.search.candidates import Candidate, Recorded
from orchestrator.search.engine import Referee, Script, Stage
from orchestrator.search.halving import Rungs
from orchestrator.search.objective import Objective
from orchestrator.search.sampler import Sampler
from orchestrator.space.plan import Cell, feasible
from orchestrator.space.search_block import SearchBlock
from orchestrator.store.schema import DONE
from orchestrator.store.searches import StoredCandidate, StoredSearch

_BEFORE_GIVING_UP = 3  # candidates without the metric, whose name is then likely to be a slip


class OptunaSearch(Referee):
    """Every score is taken from the runs that a candidate has today, never from the journal alone."""

    def __init__(self, launch: Launch, block: SearchBlock, corners: list[Cell]) -> None:
        self.objective, self._launch = Objective(block.metric, block.goal), launch
        self.probes, self.stops_early = feasible(corners), block.asha is not None
        self._sampler, self._rungs = Sampler(block), block.asha and Rungs(block.asha, block.goal)
        name, space = _journal_name(block, self.objective.name, corners), launch.space.as_run()
        self._journal = StoredSearch(name, block.goal, block.trials, space, [], self.objective.name)
        self._earlier = stored.candidates if (stored := StoredSearch.read(launch.folder, name)) else []
        self._stopped = {frozenset(each.run_ids): each for each in self._earlier if each.state == "stopped"}
        self._entries: dict[Candidate, StoredCandidate] = {}
        self._unscored = 0

    def script(self) -> Script[StoredSearch]:
        budget, name = self._journal.trials, self._launch.space.name
        unasked = max(budget - len(self._earlier), 0)
        self._launch.display.say(f"{name}: {unasked} of {budget} candidates to try, on validation data")
        yield Stage("", [self._asked(each.point) for each in self._earlier], unasked)
        for to_come in reversed(range(unasked)):
            yield Stage("", [self._asked()], to_come)
        return self._journal

    def admit(self, candidate: Candidate) -> None:
        self._entries[candidate].run_ids = run_ids = [cell.run_id for cell in candidate.cells]
        if candidate.refusal:
            self._settle(candidate, "infeasible", note=candidate.refusal)
        elif (earlier := self._stopped.get(frozenset(run_ids))) and earlier.score is not None:
            self._settle(candidate, "stopped", earlier.score, earlier.note)
            for cell in candidate.cells:  # later candidates are ranked against it too
                with suppress(FileNotFoundError):
                    self._reached(candidate, cell, Recorded.read(self._launch.folder, cell.run_id))

    def take(self, candidate: Candidate, cell: Cell) -> None:
        recorded = candidate.runs[cell.run_id]
        if recorded.error:
            return self._settle(candidate, "failed", note=recorded.error)
        status, rung = recorded.run["status"], self._reached(candidate, cell, recorded)
        self._entries[candidate].diverged |= status == "diverged"
        if status == "running" and self._rungs and rung:
            if (score := self._rungs.losing_score(candidate, rung, self.objective.higher_is_better)) is not None:
                self._settle(candidate, "stopped", score, f"at round {recorded.rounds[-1]['round']}")
        elif status == "stopped":
            self._settle(candidate, "stopped")
        elif sum(each.run["status"] in DONE for each in candidate.runs.values()) == len(candidate.cells):
            self._finish(candidate, recorded)

    def save(self) -> None:
        self._journal.fraction = self.objective.fraction
        self._journal.write(self._launch.folder)

    def headline(self, result: TrialResult) -> str:
        objective = self.objective
        value = objective.last(Recorded.of(result))
        return f"no {objective.name}" if value is None else f"{value:{'.1%' if objective.fraction else '.4g'}}"

    def _asked(self, point: dict[str, float | int] | None = None) -> Candidate:
        self._journal.candidates.append(entry := self._sampler.ask(point))
        self._entries[candidate := Candidate(entry.settings, cases=None)] = entry
        return candidate

    def _reached(self, candidate: Candidate, cell: Cell, recorded: Recorded) -> int | None:
        """Note the cell's evaluations, and return the highest rung that is new to it."""
        if not self._rungs:
            return None
        values, reached = self.objective.by_round(recorded), None
        latest = values.get(0)
        for row in recorded.rounds:
            latest = values.get(row["round"], latest)
            reached = self._rungs.record(candidate, cell, row["round"], latest) or reached
        return reached

    def _finish(self, candidate: Candidate, recorded: Recorded) -> None:
        if (score := self.objective.score(candidate)) is not None:
            return self._settle(candidate, "finished", score)
        name, journal = self.objective.name, self._journal
        self._settle(candidate, "infeasible", note=f"none of its runs has a {name}")
        self._unscored += 1
        scored = any(other.score is not None and not other.diverged for other in journal.candidates)
        if not scored and self._unscored >= min(_BEFORE_GIVING_UP, journal.trials):
            raise InputError(f"search: {unknown('metric', name, {row['name'] for row in recorded.metrics})}")

    def _settle(self, candidate: Candidate, state: str, score: float | None = None, note: str | None = None) -> None:
        if (entry := self._entries[candidate]).state == "running":
            entry.state, entry.score, entry.note = state, score, note
            candidate.dropped, candidate.runs = True, {}
            self._sampler.tell(entry)


def _journal_name(block: SearchBlock, metric: str, corners: list[Cell]) -> str:
    """By what the search asks, so that a changed space or default starts anew, while a larger budget goes on."""
    asha = block.asha and (block.asha.min_rounds, block.asha.reduction)
    over = {key: values if isinstance(values, list) else dict(values) for key, values in block.over.items()}
    question: list[object] = [block.goal, block.sampler_seed, asha, over, sorted({cell.run_id for cell in corners})]
    question += [metric] * (metric != "validation_accuracy")  # format 1 named searches without it
    return hashlib.sha256(json.dumps(question, sort_keys=True, default=str).encode()).hexdigest()[:16]
