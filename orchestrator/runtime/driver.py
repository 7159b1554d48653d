"""The driver actor: a Tune Trainable that runs one trial's server, adversary and game."""

import platform
import time
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray import tune
from safetensors.torch import save_model
from torch import nn

from fl_core.training.result import TrialResult
from fl_core.training.tally import Row
from fl_core.training.trial import Trial
from orchestrator.runtime.failures import account_of, is_loss
from orchestrator.runtime.mailbox import Assignment
from orchestrator.runtime.remote_clients import RemoteClients
from orchestrator.runtime.watchdog import watching
from orchestrator.runtime.worker import prepare_worker
from orchestrator.space.identity import code_sources

PROGRESS = "report"

_REPORT_SECONDS = 1.0  # quicker evaluations are sent together, which bounds the load on the controller


@dataclass
class TrialProgress:
    """What a step sends to the main process, which alone writes to the store."""

    rounds: list[Row] = field(default_factory=list)
    choices: list[Row] = field(default_factory=list)
    metrics: list[Row] = field(default_factory=list)
    """These three hold the rows that have not been sent before."""
    checkpoint: bytes | None = None
    result: TrialResult | None = None
    model: bytes | None = None
    """The trained model as safetensors, where the sweep keeps it."""
    error: str | None = None
    versions: dict[str, str] = field(default_factory=dict)


class Driver(tune.Trainable):
    """An exception in the trial is reported as its result. Only a lost process is raised, to be tried again."""

    _sent_rounds: int
    _sent_choices: int
    _sent_metrics: int
    _saved_at: float

    def setup(self, config: dict[str, Any]) -> None:
        self._clients: RemoteClients | None = None
        self.reset_config(config)
        self._name = self._assignment.title if self._assignment.name_actors else f"lane {config['assignment'][:4]}"

    def __repr__(self) -> str:
        return f"driver of {getattr(self, '_name', 'a trial')}"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._mailbox: Any = ray.get_actor(new_config["mailbox"])
        self._key = new_config["assignment"]
        fetched: ray.ObjectRef[Assignment] = self._mailbox.fetch.remote(self._key)
        self._assignment: Assignment = ray.get(fetched)
        self._trial: Trial | None = None
        self._sent_rounds = self._sent_choices = self._sent_metrics = 0
        return True

    def step(self) -> dict[str, Any]:
        try:
            with watching(self._round, self._assignment.trial_timeout, self._report_hang):
                return self._advance()
        except (Exception, SystemExit) as error:  # the latter: a plug-in's `sys.exit`
            if is_loss(error):
                self.cleanup()
                raise
            return {"done": True, PROGRESS: TrialProgress(error=account_of(error), versions=_versions())}

    def cleanup(self) -> None:
        if self._clients:
            self._clients.close()
            self._clients = None

    def _round(self) -> int:
        return self._trial.round if self._trial else 0

    def _report_hang(self, account: str) -> None:
        ray.get(self._mailbox.note_hang.remote(self._key, account))

    def _advance(self) -> dict[str, Any]:
        assignment = self._assignment
        trial = self._trial = self._trial or self._begin()
        deadline = time.monotonic() + min(_REPORT_SECONDS, assignment.checkpoint_seconds)
        trial.advance()
        while not (trial.finished or assignment.stepwise) and time.monotonic() < deadline:
            trial.advance()

        result = trial.result
        report = TrialProgress(
            result.rounds[self._sent_rounds :],
            result.choices[self._sent_choices :],
            result.metrics[self._sent_metrics :],
        )
        self._sent_rounds, self._sent_choices = len(result.rounds), len(result.choices)
        self._sent_metrics = len(result.metrics)
        if trial.finished or assignment.stepwise:
            report.result, report.versions = result, _versions()
        if assignment.keep_model and result.status == "completed":
            report.model = _as_safetensors(trial.model_builder())
        if not trial.finished and time.monotonic() - self._saved_at >= assignment.checkpoint_seconds:
            report.checkpoint, self._saved_at = trial.checkpoint(), time.monotonic()
        figures = {key: value for key, value in result.rounds[-1].items() if value is not None}
        return {**figures, "timesteps_total": trial.round, "done": trial.finished, PROGRESS: report}

    def _begin(self) -> Trial:
        assignment = self._assignment
        if self._clients and self._clients.shape != assignment.actors:
            self.cleanup()
        if assignment.actors and not self._clients:
            self._clients = RemoteClients(assignment, self._name)
        settings, data, device = prepare_worker(assignment)
        if (installed := code_sources(settings)) != assignment.code_sources:
            differing = sorted({key for key, _ in installed.items() ^ assignment.code_sources.items()})
            raise RuntimeError(
                f"this node's tailorbench differs in {', '.join(differing)}: install one version everywhere"
            )
        connect = partial(self._clients.begin, assignment, settings) if self._clients else None
        trial = Trial(settings, data, device, connect, ray.get(assignment.model_files))
        if assignment.checkpoint is not None:
            trial.restore(ray.get(assignment.checkpoint))
        trial.result.note_devices(self._clients.devices if self._clients else [])
        self._saved_at = time.monotonic()
        return trial


def _as_safetensors(module: nn.Module) -> bytes:
    """Through a file, since only `save_model` copes with tied weights."""
    with TemporaryDirectory() as scratch:
        save_model(module.cpu(), path := f"{scratch}/model.safetensors")
        return Path(path).read_bytes()


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("tailorbench", "torch", "numpy", "ray")}
    return {**packages, "python": platform.python_version(), "machine": platform.machine()}
