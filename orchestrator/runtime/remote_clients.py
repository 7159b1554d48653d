"""The `Clients` protocol over Ray actors."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import ray
import torch
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from torch import Tensor

from fl_core.ground.state import State
from fl_core.material.models.network import Network
from fl_core.settings import Settings
from fl_core.training.clients import dense_training, state_owner
from fl_core.training.work import Job, Work
from orchestrator.runtime.actor_link import ActorLink
from orchestrator.runtime.client_actor import ClientActor, Shards
from orchestrator.runtime.mailbox import Assignment
from orchestrator.runtime.pipes import Pipes
from orchestrator.runtime.shared_rows import offering_rows

START_SECONDS = 600  # many actors importing torch at once are slow without being lost
_INLINE_BYTES = 90_000  # Ray sends an argument of up to 100 kB with the call, which is cheaper than its store


class RemoteClients:
    """A driver's client actors, in bundles 1, 2, ... of its placement group. They outlive a trial."""

    def __init__(self, assignment: Assignment, owner: str) -> None:
        self.shape = assignment.actors
        self.devices: list[str] = []
        group: Any = ray.util.get_current_placement_group()
        remote = ray.remote(ClientActor)
        self._actors: list[Any] = []
        self._links: list[ActorLink] = []
        self._homes: dict[int, int] = {}
        for index, (clients, cpus, gpus) in enumerate(assignment.actors):
            name = f"client {clients[0]}" if len(clients) == 1 else f"clients {clients[0]}-{clients[-1]}"
            strategy = PlacementGroupSchedulingStrategy(group, placement_group_bundle_index=index + 1)
            options = remote.options(
                num_cpus=cpus, num_gpus=gpus, scheduling_strategy=strategy, enable_task_events=False
            )
            self._actors.append(options.remote(f"{name} of {owner}"))
            self._homes |= dict.fromkeys(clients, index)

    def begin(self, assignment: Assignment, settings: Settings, shards: Shards, network: Network) -> "RemoteClients":
        self._close_links()
        dense, self._lr_in = dense_training(settings, network.dense), settings.lr_in
        calls = []
        for actor, (clients, _, gpus) in zip(self._actors, self.shape, strict=True):
            own = {client: shards[client] for client in clients}
            if dense and not gpus:
                calls.append(actor.begin_dense.remote(dense, assignment.data.train, own))
            else:
                calls.append(actor.begin.remote(assignment, own))
        self.devices = ray.get(calls, timeout=assignment.client_timeout + START_SECONDS)
        self._link((1 + settings.cohort_size, len(network.initial)), assignment.client_timeout)
        return self

    def request(self, parameters: Tensor, work: Work) -> None:
        """Only the actors of the round's clients hear of it."""
        values = parameters.cpu().numpy()
        if self._shared is not None:
            self._shared[0] = values
        content = b"" if self._all_nearby else values.tobytes()
        sent = content if len(content) < _INLINE_BYTES else ray.put(content)
        instructions = {key: value.detach().cpu().numpy() for key, value in work.instructions.items()}
        self._asked: list[tuple[ActorLink, Sequence[Job], int]] = []
        first = 1
        for home, grouped in groupby(work.jobs, lambda job: self._homes[job.client]):
            link, jobs = self._links[home], list(grouped)
            clients, ranks = [job.client for job in jobs], [job.rank for job in jobs]
            attacks = any(rank is not None for rank in ranks)
            order = work.round, self._lr_in(work.round), clients, ranks, work.attackers, instructions if attacks else {}
            link.ask("compute_shared", order, first) if link.nearby else link.ask("compute", order, sent)
            self._asked.append((link, jobs, first))
            first += len(jobs)

    def collect(self, stack: Tensor) -> None:
        target = stack if stack.device.type == "cpu" else torch.empty_like(stack, device="cpu")
        rows = target.numpy()
        for link, jobs, first in self._asked:
            content = link.answer()
            if link.nearby and self._shared is not None:
                updates = self._shared[first : first + len(jobs)]
            else:
                updates = np.frombuffer(content, np.float32).reshape(len(jobs), -1)
            for job, update in zip(jobs, updates, strict=True):
                rows[job.row] = update
        if target is not stack:
            stack.copy_(target)

    def export_state(self) -> State:
        for link in self._links:
            link.ask("export_state")
        return {key: torch.tensor(value) for link in self._links for key, value in link.answer().items()}

    def restore_state(self, state: State) -> None:
        parts: list[dict[str, np.ndarray]] = [{} for _ in self._links]
        for key, value in state.items():
            parts[self._homes[state_owner(key)]][key] = value.cpu().numpy()
        for link, part in zip(self._links, parts, strict=True):
            link.ask("restore_state", part)
            link.answer()

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
        self._close_links()

    def _link(self, shape: tuple[int, int], timeout: float) -> None:
        """The shared rows are the parameters, then one for each client of a round."""
        with offering_rows(shape) as offer:
            self._shared = offer.open() if offer else None
            if offer is None or self._shared is None:
                self._links = [ActorLink(actor, timeout, None) for actor in self._actors]
            else:
                node = ray.get_runtime_context().get_node_id()
                offered = [(actor, Pipes.create(timeout)) for actor in self._actors]
                calls = [actor.connect.remote(offer, pipes.address, node) for actor, pipes in offered]
                for (actor, pipes), reached in zip(offered, ray.get(calls, timeout=timeout), strict=True):
                    self._links.append(ActorLink(actor, timeout, pipes if reached else None))
                    if not reached:
                        pipes.close()
        self._all_nearby = all(link.nearby for link in self._links)

    def _close_links(self) -> None:
        while self._links:
            self._links.pop().close()
