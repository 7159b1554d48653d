"""The file that lists a search's candidates, from which an interrupted search goes on."""

import hashlib
import json

from orchestrator.search.candidates import Candidate
from orchestrator.search.objective import Objective
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import SearchBlock
from orchestrator.space.space import Space
from orchestrator.store.folder import Folder
from orchestrator.store.searches import StoredCandidate, StoredSearch


class Journal:
    """Named by what the search asks, so that a changed space starts anew, while a larger budget goes on."""

    def __init__(self, folder: Folder, space: Space, block: SearchBlock, corners: list[Cell]) -> None:
        asha = block.asha and (block.asha.min_rounds, block.asha.reduction)
        over = {key: values if isinstance(values, list) else dict(values) for key, values in block.over.items()}
        question: list[object] = [block.goal, block.sampler_seed, asha, over, sorted({cell.run_id for cell in corners})]
        self.objective = Objective(block)
        if self.objective.name != SearchBlock.model_fields["metric"].default:  # format 1 named searches without it
            question.append(self.objective.name)
        digest = hashlib.sha256(json.dumps(question, sort_keys=True, default=str).encode()).hexdigest()[:16]
        self._folder, self._space, self._block = folder, space.as_run(), block
        self.name = digest

    def read(self) -> list[StoredCandidate]:
        stored = StoredSearch.read(self._folder, self.name)
        return stored.candidates if stored else []

    def listing(self, candidates: list[Candidate]) -> StoredSearch:
        entries = [
            StoredCandidate(
                c.point, c.settings, c.state, c.score, c.note, [cell.run_id for cell in c.cells], c.diverged
            )
            for c in candidates
        ]
        block, objective = self._block, self.objective
        return StoredSearch(
            self.name, block.goal, block.trials, self._space, entries, objective.name, objective.fraction
        )

    def write(self, candidates: list[Candidate]) -> None:
        self.listing(candidates).write(self._folder)
