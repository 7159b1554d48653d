"""Where a driver picks up its trial. Data, plug-ins and checkpoints all reach workers this way, through Ray."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import ray

from fl_core.ground.plugins import Plugin
from fl_core.material.data.base import Dataset


@dataclass(frozen=True)
class SharedData:
    """A data set in Ray's store. The training arrays lie apart, so that a client can take them alone."""

    train: ray.ObjectRef
    rest: ray.ObjectRef

    @classmethod
    def put(cls, data: Dataset) -> "SharedData":
        rest = copy(data)
        vars(rest).update(x_train=None, y_train=None)
        return cls(ray.put((data.x_train, data.y_train)), ray.put(rest))

    def get(self) -> Dataset:
        (x, y), data = ray.get([self.train, self.rest])
        vars(data).update(x_train=x, y_train=y)
        return data


@dataclass(frozen=True)
class Assignment:
    title: str
    settings: dict[str, Any]
    code_sources: dict[str, str]
    plugins: list[Plugin]
    data: SharedData
    model_files: ray.ObjectRef
    checkpoint: ray.ObjectRef | None
    actors: tuple[tuple[range, float, float], ...]
    """The clients, CPUs and GPUs of each client actor."""
    name_actors: bool
    checkpoint_seconds: float
    client_timeout: float
    stepwise: bool
    """TrialProgress every evaluation with all rows so far, since a scheduler may stop the trial at any of them."""
    keep_model: bool = False
    pickled_pieces: bytes | None = None
    trial_timeout: float | None = None


class Mailbox:
    """An actor beside the main process. Tune copies, logs and keeps a trial's config, so that stays small."""

    def __init__(self) -> None:
        self._assignments: dict[str, Assignment] = {}
        self._hangs: dict[str, str] = {}

    def leave(self, key: str, assignment: Assignment) -> None:
        self._assignments[key] = assignment

    def fetch(self, key: str) -> Assignment:
        return self._assignments[key]

    def note_hang(self, key: str, account: str) -> None:
        self._hangs[key] = account

    def hang(self, key: str) -> str | None:
        return self._hangs.pop(key, None)

    def discard(self, key: str) -> None:
        del self._assignments[key]
