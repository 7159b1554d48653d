"""The list of a search's candidates, as it is stored."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.json_files import read_json, write_json
from orchestrator.store.migration import RELABELLED_IN
from orchestrator.store.schema import FORMAT_VERSION


class DamagedSearch(InputError):
    pass


@dataclass(eq=False)
class StoredCandidate:
    point: dict[str, float | int]
    """As Optuna sees it: a number of each range, an index into each list."""
    settings: dict[str, Any]
    state: str = "running"
    """Or finished, stopped, infeasible or failed."""
    score: float | None = None
    note: str | None = None
    run_ids: list[str] = field(default_factory=list)
    diverged: bool = False
    """One of its runs did."""


@dataclass
class StoredSearch:
    name: str
    goal: str
    trials: int
    space: dict[str, Any]
    candidates: list[StoredCandidate]
    metric: str = "validation_accuracy"
    fraction: bool = True
    format: int = FORMAT_VERSION

    @property
    def score_name(self) -> str:
        earlier = ", under the defaults of an earlier release" * (self.format < RELABELLED_IN)
        return f"worst-case {self.metric.replace('validation_accuracy', 'validation accuracy')}{earlier}"

    @property
    def ranking(self) -> list[str]:
        """A line for each of `ranked`."""
        form = ".1%" if self.fraction else ".4g"
        return [
            f"{candidate.score:{form}}  " + ", ".join(f"{key}={value}" for key, value in candidate.settings.items())
            for candidate in self.ranked
        ]

    @property
    def file(self) -> str:
        return _file_of(self.name)

    @property
    def progress(self) -> str:
        counts = Counter(candidate.state for candidate in self.candidates)
        counts["not yet tried"] = max(self.trials - len(self.candidates), 0)
        return ", ".join(f"{count} {state}" for state, count in counts.items() if count)

    @property
    def ranked(self) -> list[StoredCandidate]:
        """The finished candidates, best first. Among equals, one that did not diverge wins, and then the earliest."""
        finished = [candidate for candidate in self.candidates if candidate.state == "finished"]
        sign = -1 if self.goal == "maximize" else 1
        return sorted(finished, key=lambda candidate: (sign * (candidate.score or 0.0), candidate.diverged))

    def write(self, folder: Folder) -> None:
        write_json(folder, self.file, {key: value for key, value in asdict(self).items() if key != "name"})

    @classmethod
    def read(cls, folder: Folder, name: str) -> "StoredSearch | None":
        def parse(document: dict[str, Any], version: int) -> "StoredSearch":
            candidates = [StoredCandidate(**one) for one in document.pop("candidates")]
            return cls(name, candidates=candidates, format=version, **document)

        return read_json(
            folder, _file_of(name), parse, DamagedSearch, ": delete it to search again. Stored runs are kept"
        )


def _file_of(name: str) -> str:
    return f"search/{name}.json"


def search_names(folder: Folder) -> list[str]:
    return sorted(folder.names("search", ".json"))
