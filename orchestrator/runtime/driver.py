"""The driver actor: a Tune Trainable that runs one trial's server, adversary and game.

It imports torch only after it has asked for its client actors, so that they start meanwhile.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from orchestrator.runtime.client_actor import start_actors
from orchestrator.runtime.environment import versions
from orchestrator.runtime.failures import account_of, is_loss, never_ignore_sigterm, storable
from orchestrator.runtime.messages import Assignment, TrialProgress
from orchestrator.runtime.watchdog import watching

if TYPE_CHECKING:
    from orchestrator.runtime.remote_clients import RemoteClients
    from orchestrator.runtime.reporting import ReportingTrial

PROGRESS = "report"


class Driver(tune.Trainable):
    """Whatever the trial raises is reported as its result. Only a lost process is raised, to be tried again."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus} for cpus, gpus in config["shares"]])

    def setup(self, config: dict[str, Any]) -> None:
        never_ignore_sigterm()
        self._clients: RemoteClients | None = None
        self._mailbox: Any = ray.get_actor(config["mailbox"])
        self._name = config["name"]
        self.reset_config(config)

    def __repr__(self) -> str:
        return f"driver of {getattr(self, '_name', 'a trial')}"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._key = new_config["assignment"]
        vars(self).pop("_assignment", None)
        self._trial: ReportingTrial | None = None
        return True

    @cached_property
    def _assignment(self) -> Assignment:
        """Taken in the first step, since until then Tune may give the trial to another actor."""
        taken: ray.ObjectRef[Assignment] = self._mailbox.pop.remote(self._key)
        return ray.get(taken)

    def step(self) -> dict[str, Any]:
        try:
            self._seat_clients()
            from orchestrator.runtime.reporting import ReportingTrial

            with watching(self._round, self._assignment.resources.trial_timeout, self._report_hang):
                self._trial = self._trial or ReportingTrial(self._assignment, self._clients)
                report = self._trial.advance()
            return {"done": self._trial.trial.finished, PROGRESS: report}
        except BaseException as error:  # such as a plug-in's `sys.exit`
            if is_loss(error):
                self.cleanup()
                raise
            return {"done": True, PROGRESS: TrialProgress(error=account_of(error), versions=versions())}

    def cleanup(self) -> None:
        if self._clients:
            self._clients.close()
            self._clients = None

    def _round(self) -> int:
        return self._trial.trial.round if self._trial else 0

    def _report_hang(self, account: str) -> None:
        ray.get(self._mailbox.put.remote(f"hang of {self._key}", storable(account)))

    def _seat_clients(self) -> None:
        placement = self._assignment.placement
        if self._clients and self._clients.placement != placement:
            self.cleanup()
        if placement.actors and not self._clients:
            actors = start_actors(placement, self._name)
            from orchestrator.runtime.remote_clients import RemoteClients

            self._clients = RemoteClients(placement, actors)
