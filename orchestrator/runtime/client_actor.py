"""The Ray actor that holds one client, or several."""

import numpy as np
import ray
import torch

from fl_core.data.base import Dataset
from fl_core.plugins import use_plugins
from fl_core.settings import Settings
from fl_core.training.clients import Job, LocalClients
from fl_core.training.trial import build_network
from orchestrator.runtime.depot import Ticket


def prepare_worker(ticket: Ticket) -> tuple[Settings, Dataset, torch.device]:
    torch.set_num_threads(1)  # the count changes the order of sums, and so the last bits
    use_plugins(ticket.plugins)
    # A Ray GPU need not be a CUDA device, and an actor without a share can still see the devices.
    device = torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")
    return Settings.parse(ticket.settings), ray.get(ticket.data), device


class ClientActor:
    """It speaks NumPy, which Ray moves without pickling."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def begin(self, ticket: Ticket, shards: dict[int, np.ndarray]) -> str:
        """Forget the last trial and join a new one. Returns the device's name."""
        settings, data, self._device = prepare_worker(ticket)
        network = build_network(settings, data, self._device)
        self._clients = LocalClients(settings, data, shards, network)
        self._parameters = network.initial.clone()
        return network.device_name

    def compute(self, parameters: np.ndarray, round: int, roles: list[tuple[int, bool]]) -> np.ndarray:
        """The updates of the given (client, is Byzantine) pairs."""
        if self._device.type == "cpu":
            self._parameters.numpy()[:] = parameters
        else:
            self._parameters.copy_(torch.tensor(parameters))
        stack = self._parameters.new_empty((len(roles), len(parameters)))
        jobs = [Job(client, row, byzantine) for row, (client, byzantine) in enumerate(roles)]
        self._clients.request(self._parameters, round, jobs)
        self._clients.collect(stack)
        return stack.cpu().numpy()

    def export_state(self) -> dict[str, np.ndarray]:
        return {key: value.cpu().numpy() for key, value in self._clients.export_state().items()}

    def restore_state(self, state: dict[str, np.ndarray]) -> None:
        self._clients.restore_state({key: torch.tensor(value) for key, value in state.items()})
