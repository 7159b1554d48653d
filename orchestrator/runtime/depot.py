"""Where a driver picks up its trial. Data, plug-ins and checkpoints all reach workers this way, through Ray."""

from dataclasses import dataclass
from typing import Any

import ray

from fl_core.plugins import Plugin


@dataclass(frozen=True)
class Ticket:
    title: str
    settings: dict[str, Any]
    code_sources: dict[str, str]
    plugins: list[Plugin]
    data: ray.ObjectRef
    checkpoint: ray.ObjectRef | None
    actors: tuple[tuple[range, float, float], ...]
    """The clients, CPUs and GPUs of each client actor."""
    name_actors: bool
    checkpoint_seconds: float
    client_timeout: float
    stepwise: bool
    """Report every evaluation with all rows so far, since a scheduler may stop the trial at any of them."""


class Depot:
    """An actor beside the main process. Tune copies, logs and keeps a trial's config, so that stays small."""

    def __init__(self) -> None:
        self._tickets: dict[str, Ticket] = {}

    def leave(self, key: str, ticket: Ticket) -> None:
        self._tickets[key] = ticket

    def fetch(self, key: str) -> Ticket:
        return self._tickets[key]

    def discard(self, key: str) -> None:
        del self._tickets[key]
