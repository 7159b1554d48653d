"""The Ray actor that holds one client, or several. It imports torch only for a trial whose clients need it."""

import socket
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from threadpoolctl import threadpool_limits

from fl_core.training.dense_clients import DenseClients, DenseTraining
from orchestrator.runtime.channel import BROKEN, Channel, receive_rows
from orchestrator.runtime.failures import ClientFailure, account_of, is_loss, never_ignore_sigterm
from orchestrator.runtime.messages import Arrays, Assignment, Order, Shards
from orchestrator.runtime.placement import Placement

if TYPE_CHECKING:
    from fl_core.training.work import Reply
    from orchestrator.runtime.worker import TorchClients


class ClientActor:
    """Beside its driver it is called through a channel, and writes to shared memory. Elsewhere, Ray carries all."""

    _clients: "DenseClients | TorchClients"

    def __init__(self, name: str) -> None:
        never_ignore_sigterm()
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def call(self, method: str, *arguments: Any) -> Any:
        """The way to every method that can run a user's code."""
        try:
            return getattr(self, method)(*arguments)
        except BaseException as error:
            if is_loss(error):
                raise
            account = account_of(error)
        raise ClientFailure(account)  # out here it has no context, which Ray would try to print

    def connect(self, path: str, node: str) -> bool:
        """Whether the driver's socket can be reached. From another container on its node, it cannot."""
        self._channel = Channel(socket.socket(socket.AF_UNIX))
        return node == ray.get_runtime_context().get_node_id() and self._channel.socket.connect_ex(path) == 0

    def serve(self, shape: tuple[int, int]) -> None:
        """One call that lasts for the trial. An exception ends it, and the driver then learns the cause from Ray."""
        with closing(self._channel) as channel, suppress(*BROKEN):
            self._shared = receive_rows(shape, channel)
            while True:
                channel.send(self.call(*channel.receive()))

    def begin(self, assignment: Assignment, shards: Shards) -> str:
        """Forget the last trial and join a new one. Returns the device's name."""
        from orchestrator.runtime.worker import TorchClients

        self._clients = clients = TorchClients(assignment, shards)
        return clients.device_name

    def begin_dense(self, training: DenseTraining, train: tuple[np.ndarray, np.ndarray], shards: Shards) -> str:
        threadpool_limits(1, user_api="blas")
        self._clients = DenseClients(training, *train, shards)
        return "cpu"

    def compute_shared(self, order: Order, first: int) -> "list[Reply]":
        """Row 0 holds the parameters. The updates go to the rows from `first` on."""
        return self._write_updates(self._shared[0], order, self._shared[first : first + len(order.clients)])

    def compute(self, order: Order, content: bytes) -> "tuple[bytes, list[Reply]]":
        """Ray moves bytes faster than arrays."""
        parameters = np.frombuffer(content, np.float32)
        rows = np.empty((len(order.clients), len(parameters)), np.float32)
        replies = self._write_updates(parameters, order, rows)
        return rows.tobytes() if not order.handout or order.handout.wants_updates else b"", replies

    def export_state(self) -> Arrays:
        return {} if isinstance(self._clients, DenseClients) else self._clients.export_state()

    def restore_state(self, state: Arrays) -> None:
        if not isinstance(self._clients, DenseClients):
            self._clients.restore_state(state)

    def _write_updates(self, parameters: np.ndarray, order: Order, rows: np.ndarray) -> "list[Reply]":
        if not isinstance(self._clients, DenseClients):
            return self._clients.write_updates(parameters, order, rows)
        self._clients.write_updates(parameters, order.round, order.lr, order.clients, rows)
        return []


def start_actors(placement: Placement, owner: str) -> list[Any]:
    """In bundles 1, 2, ... of the calling driver's placement group."""
    group: Any = ray.util.get_current_placement_group()
    remote, actors = ray.remote(ClientActor), []
    for index, (clients, bundle) in enumerate(zip(placement.groups, placement.actors, strict=True)):
        name = f"client {clients[0]}" if len(clients) == 1 else f"clients {clients[0]}-{clients[-1]}"
        strategy = PlacementGroupSchedulingStrategy(group, placement_group_bundle_index=index + 1)
        placed = remote.options(
            num_cpus=bundle.cpus, num_gpus=bundle.gpus, scheduling_strategy=strategy, enable_task_events=False
        )
        actors.append(placed.remote(f"{name} of {owner}"))
    return actors
