"""ASHA (Li et al., "A System for Massively Parallel Hyperparameter Tuning", 2020), for candidates of several cells.

Tune's own scheduler ranks single trials, so it would compare one attack's cell with another's.
"""

from collections import defaultdict

from orchestrator.search.candidates import Candidate
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import Asha


class Rungs:
    """The validation accuracy of each cell at its first evaluation from rounds r, r·η, r·η², … on."""

    def __init__(self, asha: Asha, goal: str) -> None:
        self._asha, self._maximize = asha, goal == "maximize"
        self._seen: dict[int, dict[Candidate, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))

    def record(self, candidate: Candidate, cell: Cell, round: int, accuracy: float) -> int | None:
        """Note an evaluation, and return the highest rung that it is the first to reach."""
        rung, reached = self._asha.min_rounds, None
        while rung <= round and rung < cell.settings.rounds:
            if cell.run_id not in (seen := self._seen[rung][candidate]):
                seen[cell.run_id], reached = accuracy, rung
            rung *= self._asha.reduction
        return reached

    def losing_score(self, candidate: Candidate, rung: int) -> float | None:
        """Its worst case at the rung, if that is outside the best 1/η of the candidates that got there."""
        seen = self._seen[rung]
        # Further points can only lower a worst case. That settles a defence early, but may still rescue an attack.
        if not self._maximize and None in candidate.means(seen[candidate]):
            return None
        if (own := candidate.worst_case(seen[candidate])) is None:
            return None
        # So a rival that lacks a point counts only where it is already no better a defence.
        scores = [
            score
            for other, known in seen.items()
            if (score := other.worst_case(known)) is not None
            and (None not in other.means(known) or (self._maximize and score <= own))
        ]
        if len(scores) < self._asha.reduction:
            return None
        better = sum(score > own if self._maximize else score < own for score in scores)
        return own if better >= len(scores) / self._asha.reduction else None
