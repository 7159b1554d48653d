"""The `Clients` protocol over Ray actors."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import ray
import torch
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from torch import Tensor

from fl_core.ground.state import State
from fl_core.training.work import Job, Work
from orchestrator.runtime.client_actor import ClientActor
from orchestrator.runtime.mailbox import Assignment
from orchestrator.runtime.shared_rows import offering_rows

_INLINE_BYTES = 90_000  # Ray sends an argument of up to 100 kB with the call, which is cheaper than its store
_START_SECONDS = 600  # many actors importing torch at once are slow without being lost


class RemoteClients:
    """A driver's client actors, in bundles 1, 2, ... of its placement group. They outlive a trial."""

    def __init__(self, assignment: Assignment, owner: str) -> None:
        self.shape = assignment.actors
        self.devices: list[str] = []
        group: Any = ray.util.get_current_placement_group()
        remote = ray.remote(ClientActor)
        self._actors: list[Any] = []
        self._homes: dict[int, int] = {}
        for index, (clients, cpus, gpus) in enumerate(assignment.actors):
            name = f"client {clients[0]}" if len(clients) == 1 else f"clients {clients[0]}-{clients[-1]}"
            strategy = PlacementGroupSchedulingStrategy(group, placement_group_bundle_index=index + 1)
            options = remote.options(
                num_cpus=cpus, num_gpus=gpus, scheduling_strategy=strategy, enable_task_events=False
            )
            self._actors.append(options.remote(f"{name} of {owner}"))
            self._homes |= dict.fromkeys(clients, index)

    def begin(self, assignment: Assignment, shards: dict[int, np.ndarray]) -> "RemoteClients":
        self._timeout = assignment.client_timeout
        self._shared: np.ndarray | None = None
        self._nearby: list[bool] | None = None
        calls = [
            actor.begin.remote(assignment, {client: shards[client] for client in clients})
            for actor, (clients, _, _) in zip(self._actors, self.shape, strict=True)
        ]
        self.devices = ray.get(calls, timeout=self._timeout + _START_SECONDS)
        return self

    def request(self, parameters: Tensor, work: Work) -> None:
        values = parameters.cpu().numpy()
        if self._nearby is None:
            self._nearby = self._share_memory(len(values))
        if self._shared is not None:
            self._shared[-1] = values
        content = b"" if all(self._nearby) else values.tobytes()
        sent = content if len(content) < _INLINE_BYTES else ray.put(content)
        self._jobs: dict[int, list[Job]] = defaultdict(list)
        for job in work.jobs:
            self._jobs[self._homes[job.client]].append(job)
        instructions = {key: value.detach().cpu().numpy() for key, value in work.instructions.items()}
        self._calls = [
            self._actors[home].compute.remote(
                b"" if self._nearby[home] else sent,
                json.dumps([work.round, [(job.client, job.rank) for job in own], work.attackers]).encode(),
                instructions if any(job.rank is not None for job in own) else {},
            )
            for home, own in self._jobs.items()
        ]

    def collect(self, stack: Tensor) -> None:
        target = stack if stack.device.type == "cpu" else torch.empty_like(stack, device="cpu")
        rows = target.numpy()
        for own, updates in zip(self._jobs.values(), self._wait(self._calls), strict=True):
            if updates or self._shared is None:
                rows[[job.row for job in own]] = np.frombuffer(updates, np.float32).reshape(len(own), -1)
            else:
                for job in own:
                    rows[job.row] = self._shared[job.client]
        self._calls = []
        if target is not stack:
            stack.copy_(target)

    def export_state(self) -> State:
        states = self._wait([actor.export_state.remote() for actor in self._actors])
        return {key: torch.tensor(value) for state in states for key, value in state.items()}

    def restore_state(self, state: State) -> None:
        shared = ray.put({key: value.cpu().numpy() for key, value in state.items()})
        self._wait([actor.restore_state.remote(shared) for actor in self._actors])

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def _share_memory(self, length: int) -> list[bool]:
        """Which actors can reach it."""
        with offering_rows((len(self._homes) + 1, length)) as offer:
            self._shared = offer.open() if offer else None
            if self._shared is None:
                return [False] * len(self._actors)
            node = ray.get_runtime_context().get_node_id()
            return self._wait([actor.share.remote(offer, node) for actor in self._actors])

    def _wait(self, calls: list[ray.ObjectRef]) -> list[Any]:
        try:
            return ray.get(calls, timeout=self._timeout)
        except ray.exceptions.GetTimeoutError:
            raise ray.exceptions.GetTimeoutError(
                f"a client did not answer within resources.client_timeout = {self._timeout:g} seconds"
            ) from None
