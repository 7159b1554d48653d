"""ASHA (Li et al., "A System for Massively Parallel Hyperparameter Tuning", 2020), for candidates of several cells.

Tune's own scheduler ranks single trials, so it would compare one attack's cell with another's.
"""

from collections import defaultdict

from orchestrator.search.candidates import Candidate
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import Asha


class Rungs:
    """The score of each cell at its first evaluation from rounds r, r·η, r·η², … on."""

    def __init__(self, asha: Asha, goal: str) -> None:
        self._asha, self._maximize = asha, goal == "maximize"
        self._seen: dict[int, dict[Candidate, dict[str, float | None]]] = defaultdict(lambda: defaultdict(dict))

    def record(self, candidate: Candidate, cell: Cell, round: int, value: float | None) -> int | None:
        """Note an evaluation, and return the highest rung that it is the first to reach."""
        rung, reached = self._asha.min_rounds, None
        while rung <= round and rung < cell.settings.rounds:
            if cell.run_id not in (seen := self._seen[rung][candidate]):
                seen[cell.run_id], reached = value, rung
            rung *= self._asha.reduction
        return reached

    def losing_score(self, candidate: Candidate, rung: int, higher_is_better: bool = True) -> float | None:
        """Its worst case at the rung, if that is outside the best 1/η of the candidates that got there."""
        seen, defending = self._seen[rung], self._maximize == higher_is_better
        # Further points can only worsen a worst case. That settles a defence early, but may still rescue an attack.
        if not defending and None in candidate.means(seen[candidate]):
            return None
        if (own := candidate.worst_case(seen[candidate], higher_is_better)) is None:
            return None

        def beats(score: float) -> bool:
            return score > own if self._maximize else score < own

        # So a rival that lacks a point counts only where it is already no better a defence.
        scores = [
            score
            for other, known in seen.items()
            if (score := other.worst_case(known, higher_is_better)) is not None
            and (None not in other.means(known) or (defending and not beats(score)))
        ]
        if len(scores) < self._asha.reduction:
            return None
        better = sum(map(beats, scores))
        return own if better >= len(scores) / self._asha.reduction else None
