"""Where a driver picks up its trial. Data, plug-ins and checkpoints all reach workers this way, through Ray."""

from dataclasses import dataclass
from typing import Any

import ray

from fl_core.ground.plugins import Plugin


@dataclass(frozen=True)
class Assignment:
    title: str
    settings: dict[str, Any]
    code_sources: dict[str, str]
    plugins: list[Plugin]
    data: ray.ObjectRef
    model_files: ray.ObjectRef
    checkpoint: ray.ObjectRef | None
    actors: tuple[tuple[range, float, float], ...]
    """The clients, CPUs and GPUs of each client actor."""
    name_actors: bool
    checkpoint_seconds: float
    client_timeout: float
    stepwise: bool
    """TrialProgress every evaluation with all rows so far, since a scheduler may stop the trial at any of them."""


class Mailbox:
    """An actor beside the main process. Tune copies, logs and keeps a trial's config, so that stays small."""

    def __init__(self) -> None:
        self._assignments: dict[str, Assignment] = {}

    def leave(self, key: str, assignment: Assignment) -> None:
        self._assignments[key] = assignment

    def fetch(self, key: str) -> Assignment:
        return self._assignments[key]

    def discard(self, key: str) -> None:
        del self._assignments[key]
