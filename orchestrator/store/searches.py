"""The list of a search's candidates, as it is stored."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from fl_core.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.schema import FORMAT_VERSION, require_readable


class DamagedSearch(InputError):
    pass


@dataclass(frozen=True)
class StoredCandidate:
    point: dict[str, float | int]
    settings: dict[str, Any]
    state: str
    score: float | None
    note: str | None
    run_ids: list[str]

    def __str__(self) -> str:
        score = "" if self.score is None else f"{self.score:.1%}  "
        return score + ", ".join(f"{key}={value}" for key, value in self.settings.items())


@dataclass(frozen=True)
class StoredSearch:
    name: str
    goal: str
    trials: int
    space: dict[str, Any]
    candidates: list[StoredCandidate]

    @property
    def file(self) -> str:
        return file_of(self.name)

    @property
    def progress(self) -> str:
        counts = Counter(candidate.state for candidate in self.candidates)
        counts["not yet tried"] = max(self.trials - len(self.candidates), 0)
        return ", ".join(f"{count} {state}" for state, count in counts.items() if count)

    @property
    def ranked(self) -> list[StoredCandidate]:
        """The finished candidates, best first. Among equals the earliest wins."""
        finished = [candidate for candidate in self.candidates if candidate.state == "finished"]
        return sorted(finished, key=lambda candidate: candidate.score or 0.0, reverse=self.goal == "maximize")

    def write(self, folder: Folder) -> None:
        document = {"format": FORMAT_VERSION, **asdict(self)}
        del document["name"]
        folder.write(self.file, json.dumps(document, ensure_ascii=False, default=str).encode())

    @classmethod
    def read(cls, folder: Folder, name: str) -> "StoredSearch | None":
        if (content := folder.read(file_of(name))) is None:
            return None
        shown = folder.shown(file_of(name))
        try:
            document = json.loads(content)
            require_readable(document.pop("format"), shown)
            return cls(name, **document | {"candidates": [StoredCandidate(**one) for one in document["candidates"]]})
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedSearch(
                f"{shown} is damaged ({error}): delete it to search again. Stored runs are kept"
            ) from None


def file_of(name: str) -> str:
    return f"search/{name}.json"


def search_names(folder: Folder) -> list[str]:
    return sorted(folder.names("search", ".json"))
