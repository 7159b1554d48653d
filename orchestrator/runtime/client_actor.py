"""The Ray actor that holds one client, or several. It imports torch only for a trial whose clients need it."""

from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from fl_core.training.dense_clients import DenseClients, DenseTraining
from orchestrator.runtime.pipes import PipeAddress
from orchestrator.runtime.shared_rows import SharedRows

if TYPE_CHECKING:
    from orchestrator.runtime.mailbox import Assignment

Arrays = dict[str, np.ndarray]
Shards = dict[int, np.ndarray]


class Order(NamedTuple):
    """One actor's part of a round's `Work`."""

    round: int
    lr: float
    clients: list[int]
    ranks: list[int | None]
    attackers: int
    instructions: Arrays


class HeldClients(Protocol):
    def write_updates(self, parameters: np.ndarray, order: Order, rows: np.ndarray) -> None: ...

    def export_state(self) -> Arrays: ...

    def restore_state(self, state: Arrays) -> None: ...


class ClientActor:
    """Beside its driver it is called through pipes and writes to shared memory. Elsewhere, Ray carries everything."""

    _clients: HeldClients

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def begin(self, assignment: "Assignment", shards: Shards) -> str:
        """Forget the last trial and join a new one. Returns the device's name."""
        from orchestrator.runtime.worker import TorchClients

        self._clients = clients = TorchClients(assignment, shards)
        return clients.device_name

    def begin_dense(self, training: DenseTraining, train: tuple[np.ndarray, np.ndarray], shards: Shards) -> str:
        threadpool_limits(1, user_api="blas")
        self._clients = _NumpyClients(DenseClients(training, *train, shards))
        return "cpu"

    def connect(self, rows: SharedRows, pipes: PipeAddress, node: str) -> bool:
        """Take up the driver's memory and pipes, if they can be reached."""
        shared = rows.open() if node == ray.get_runtime_context().get_node_id() else None
        if shared is not None:
            self._shared, self._pipes = shared, pipes.open()
        return shared is not None

    def serve(self) -> None:
        """One call that lasts for the trial. An exception ends it, and the driver then learns the cause from Ray."""
        with closing(self._pipes) as pipes:
            while True:
                try:
                    method, arguments = pipes.receive()
                except EOFError:
                    return
                pipes.send(getattr(self, method)(*arguments))

    def compute_shared(self, order: tuple[Any, ...], first: int) -> None:
        """Row 0 holds the parameters. The updates go to the rows from `first` on."""
        asked = Order(*order)
        self._clients.write_updates(self._shared[0], asked, self._shared[first : first + len(asked.clients)])

    def compute(self, order: tuple[Any, ...], content: bytes) -> bytes:
        """Ray moves bytes faster than arrays."""
        asked, parameters = Order(*order), np.frombuffer(content, np.float32)
        rows = np.empty((len(asked.clients), len(parameters)), np.float32)
        self._clients.write_updates(parameters, asked, rows)
        return rows.tobytes()

    def export_state(self) -> Arrays:
        return self._clients.export_state()

    def restore_state(self, state: Arrays) -> None:
        self._clients.restore_state(state)


class _NumpyClients:
    def __init__(self, clients: DenseClients) -> None:
        self._clients = clients

    def write_updates(self, parameters: np.ndarray, order: Order, rows: np.ndarray) -> None:
        self._clients.write_updates(parameters, order.round, order.lr, order.clients, rows)

    def export_state(self) -> Arrays:
        return {}

    def restore_state(self, state: Arrays) -> None:
        """They hold none."""
