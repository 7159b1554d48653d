"""The file that lists a search's candidates, from which an interrupted search goes on."""

import hashlib
import json
from typing import Any

from fl_core.errors import InputError
from orchestrator.search.candidates import Candidate
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import SearchBlock
from orchestrator.space.space import Space
from orchestrator.store.folder import Folder
from orchestrator.store.schema import FORMAT_VERSION, require_readable


class Journal:
    """Named by what the search asks, so that a changed space starts anew, while a larger budget goes on."""

    def __init__(self, folder: Folder, space: Space, block: SearchBlock, corners: list[Cell]) -> None:
        asha = block.asha and (block.asha.min_rounds, block.asha.reduction)
        over = {key: values if isinstance(values, list) else dict(values) for key, values in block.over.items()}
        question = [block.goal, block.sampler_seed, asha, over, sorted({cell.run_id for cell in corners})]
        digest = hashlib.sha256(json.dumps(question, sort_keys=True, default=str).encode()).hexdigest()[:16]
        self._folder, self._space = folder, space.as_run()
        self.name = f"search/{digest}.json"

    def read(self) -> list[dict[str, Any]]:
        if (content := self._folder.read(self.name)) is None:
            return []
        try:
            document = json.loads(content)
            require_readable(document["format"], self._folder.shown(self.name))
            return [{key: entry[key] for key in ("point", "state", "score")} for entry in document["candidates"]]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._folder.shown(self.name)} is damaged ({error}): delete it to search again. Stored runs are kept"
            ) from None

    def write(self, candidates: list[Candidate]) -> None:
        entries = [
            {key: getattr(candidate, key) for key in ("point", "settings", "state", "score", "note")}
            | {"run_ids": [cell.run_id for cell in candidate.cells]}
            for candidate in candidates
        ]
        document = {"format": FORMAT_VERSION, "space": self._space, "candidates": entries}
        self._folder.write(self.name, json.dumps(document, ensure_ascii=False, default=str).encode())
