"""The Ray actor that holds one client, or several."""

import json

import numpy as np
import ray
import torch

from fl_core.ground.plugins import use_plugins
from fl_core.ground.threads import pin_threads
from fl_core.material.data.base import Dataset
from fl_core.settings import Settings
from fl_core.training.clients import LocalClients
from fl_core.training.setup import build_network
from fl_core.training.work import Job, Work
from orchestrator.runtime.mailbox import Assignment
from orchestrator.runtime.shared_rows import SharedRows


def prepare_worker(assignment: Assignment) -> tuple[Settings, Dataset, torch.device]:
    pin_threads(1)
    use_plugins(assignment.plugins)
    # A Ray GPU need not be a CUDA device, and an actor without a share can still see the devices.
    device = torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")
    return Settings.parse(assignment.settings), ray.get(assignment.data), device


class ClientActor:
    """Parameters and updates travel through shared memory, or else as bytes, which Ray moves faster than arrays."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def begin(self, assignment: Assignment, shards: dict[int, np.ndarray]) -> str:
        """Forget the last trial and join a new one. Returns the device's name."""
        settings, data, self._device = prepare_worker(assignment)
        network = build_network(settings, data, self._device, ray.get(assignment.model_files))
        self._clients = LocalClients(settings, data, shards, network)
        self._parameters = network.initial.to("cpu", copy=True)
        self._shared: np.ndarray | None = None
        return network.device_name

    def share(self, offer: SharedRows, node: str) -> bool:
        """Take up the driver's memory, if it can be reached: a row for each client, then the parameters."""
        self._shared = offer.open() if node == ray.get_runtime_context().get_node_id() else None
        return self._shared is not None

    def compute(self, parameters: bytes, order: bytes, instructions: dict[str, np.ndarray]) -> bytes:
        """The updates of the clients in `order`, which is JSON: the round, (client, rank) pairs, and the attackers."""
        round, roles, attackers = json.loads(order)
        self._parameters.numpy()[:] = (
            np.frombuffer(parameters, np.float32) if self._shared is None else self._shared[-1]
        )
        jobs = [Job(client, row, rank) for row, (client, rank) in enumerate(roles)]
        stack = torch.empty((len(jobs), len(self._parameters)), device=self._device)
        tensors = {key: torch.tensor(value, device=self._device) for key, value in instructions.items()}
        self._clients.request(self._parameters.to(self._device), Work(round, jobs, attackers, tensors))
        self._clients.collect(stack)
        if self._shared is None:
            return stack.cpu().numpy().tobytes()
        self._shared[[job.client for job in jobs]] = stack.cpu().numpy()
        return b""

    def export_state(self) -> dict[str, np.ndarray]:
        return {key: value.cpu().numpy() for key, value in self._clients.export_state().items()}

    def restore_state(self, state: dict[str, np.ndarray]) -> None:
        self._clients.restore_state({key: torch.tensor(value) for key, value in state.items()})
